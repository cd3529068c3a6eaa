"""What can go wrong. Each fault blocks until it is over and whatever it broke has been started again."""

import os
import resource
import signal
import threading
import time
from collections import defaultdict
from contextlib import contextmanager

from tests.support.databases import START_S

WORKER_TIMEOUT_S = 3
LONG_OUTAGE_S = 6
"""Longer than writes wait for the database."""


class Faults:
    """Several may be under way at once, though never two on one part."""

    def __init__(self, evidence, servers, fronts):
        self._evidence = evidence
        self._servers = servers
        self._fronts = fronts
        self._busy = defaultdict(threading.Lock)

    @contextmanager
    def _one_of(self, nodes, chance):
        node = chance.choice(nodes)
        with self._busy[node]:
            code = node.process.poll()
            assert code is None, f"A process died by itself, with status {code}:\n{node.output[-2000:]}"
            yield node

    def _kill(self, nodes, chance, how=signal.SIGKILL):
        with self._one_of(nodes, chance) as node:
            node.stop(how)
            if how != signal.SIGKILL and node.process.returncode:
                self._evidence.surprises.append(f"unclean exit: {node.output[-2000:]}")
            _start_as_a_supervisor_would(node)

    def kill_server(self, chance):
        self._kill(self._servers, chance)

    def drop_client_connections(self, chance):
        chance.choice(self._fronts).cut()


def _start_as_a_supervisor_would(node):
    """A process does not start while its database is away."""
    give_up_at = time.monotonic() + START_S
    while True:
        try:
            return node.start()
        except RuntimeError:
            node.process.wait()
            if time.monotonic() > give_up_at:
                raise


class SqliteFaults(Faults):
    @property
    def kinds(self):
        return [self.fill_disk, self.kill_server, self.fill_disk, self.drop_client_connections]

    def fill_disk(self, chance):
        """A limit on file size fails writes as a full disk does, even halfway, and needs no root."""
        with self._one_of(self._servers, chance) as server:
            pid, wal = server.process.pid, os.path.getsize(server.home / "inlay.db-wal")
            soft, hard = resource.prlimit(pid, resource.RLIMIT_FSIZE)
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (chance.choice([0, chance.randint(0, wal)]), hard))
            time.sleep(chance.uniform(0.3, 2))
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (soft, hard))


class ClusterFaults(Faults):
    def __init__(self, evidence, cluster, fronts, postgres, network):
        super().__init__(evidence, cluster.servers, fronts)
        self._workers = cluster.workers
        self._postgres = postgres
        self._network = network

    @property
    def kinds(self):
        return [
            self.kill_worker,
            self.kill_server,
            self.freeze_worker,
            self.freeze_server,
            self.restart_worker,
            self.restart_postgres,
            self.crash_postgres,
            self.drop_database_connections,
            self.drop_connection_in_commit,
            self.drop_client_connections,
        ]

    def kill_worker(self, chance):
        self._kill(self._workers, chance)

    def restart_worker(self, chance):
        self._kill(self._workers, chance, signal.SIGTERM)

    def freeze_worker(self, chance):
        self._freeze(self._workers, chance)

    def freeze_server(self, chance):
        self._freeze(self._servers, chance)

    def _freeze(self, nodes, chance):
        with self._one_of(nodes, chance) as node:
            node.process.send_signal(signal.SIGSTOP)
            time.sleep(WORKER_TIMEOUT_S * chance.uniform(1.2, 2))
            node.process.send_signal(signal.SIGCONT)

    def restart_postgres(self, chance, *, crash=False):
        with self._busy[self._postgres]:
            self._postgres.stop(crash=crash)
            time.sleep(chance.choice([0, 0, LONG_OUTAGE_S]))
            self._postgres.start()

    def crash_postgres(self, chance):
        self.restart_postgres(chance, crash=True)

    def drop_database_connections(self, _chance):
        self._network.cut()

    def drop_connection_in_commit(self, chance):
        """That of a new turn, a streamed piece, a closed row or a tool's start; at times for long."""
        marker = chance.choice([b"run_turn", "北".encode(), b"done", b"started"])
        stored, for_long = chance.random() < 0.7, chance.random() < 0.3
        with self._busy[self._network]:
            self._network.lose_commit(stored=stored, after=marker, then_refuse=for_long).wait()
            time.sleep(LONG_OUTAGE_S * for_long)
            self._network.refusing = False
