"""Servers and workers that share nothing but one PostgreSQL database."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.support.databases import query
from tests.support.person import Person
from tests.support.server import Server, Worker


class Cluster:
    """Use it in a `with` block. All start at once, so on a new database they race to migrate it."""

    def __init__(self, folder, toml, database_url, *, servers=2, workers=2, tools=None):
        self.database_url = database_url
        self.servers = [
            Server(folder / f"server{number}", toml, database_url=database_url, options=["--no-worker"])
            for number in range(servers)
        ]
        self.workers = [
            Worker(folder / f"worker{number}", toml, database_url=database_url) for number in range(workers)
        ]
        self.nodes = [*self.servers, *self.workers]
        for node in self.nodes if tools else ():
            node.add_tools(tools)

    def __enter__(self):
        with ExitStack() as running:
            with ThreadPoolExecutor(len(self.nodes)) as threads:
                list(threads.map(running.enter_context, self.nodes))
            self._running = running.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def person(self, **options):
        """One new user, as a Person at each server."""
        first = self.servers[0].person(**options)
        return [Person(server.url, first.name, first.token) for server in self.servers]

    def worker_of(self, conversation):
        [(name,)] = query(self.database_url, "SELECT worker FROM conversation WHERE id = %s", [conversation])
        return next(each for each in self.workers if name.endswith(f":{each.process.pid}"))
