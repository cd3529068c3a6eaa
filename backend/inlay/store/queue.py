"""Procrastinate's queue, on the store's own writer.

A job is therefore deferred in the transaction of its turn, and every other step shares the group commit
and its handling of outages. A job names one attempt at a conversation, and is never run again: retrying
fences that attempt out and defers a job for the next. The same goes for an attempt at a notification.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, cast

from procrastinate import jobs, sql
from procrastinate.connector import BaseConnector
from procrastinate.manager import JobManager
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb
from sqlalchemy import Connection
from sqlalchemy.exc import ProgrammingError

from inlay.store import bus
from inlay.store.db.database import OnDriver
from inlay.store.log.conversation import ConversationLog, Transaction
from inlay.store.notifications import Delivery
from inlay.store.store import Store

QUEUE = "inlay"
TASK = "run_turn"
DELIVERY_TASK = "notify"

# Without the condition, a worker that has been pruned would break a constraint, and so the whole write.
_FETCH = (
    sql.queries["fetch_job"].rstrip("; \n")
    + " WHERE EXISTS (SELECT FROM procrastinate_workers AS worker WHERE worker.id = %(worker_id)s)"
)
_WITHOUT_JOB = """
    SELECT key, attempt FROM conversation WHERE status = 'running' OR worker IS NOT NULL
    EXCEPT SELECT (args ->> 'key')::int, (args ->> 'attempt')::int FROM procrastinate_jobs
    WHERE task_name = %s AND status IN ('todo', 'doing')
"""
_DELIVERIES_WITHOUT_JOB = """
    SELECT key, attempt FROM notification
    EXCEPT SELECT args ->> 'key', (args ->> 'attempt')::int FROM procrastinate_jobs
    WHERE task_name = %s AND status IN ('todo', 'doing')
"""


class UnknownWorker(Exception):
    """It was silent for so long that it has been forgotten."""


def _execute(connection: Connection, query: str, arguments: dict[str, Any]) -> list[dict[str, Any]]:
    with OnDriver(connection) as driver:
        cursor = driver.cursor(row_factory=dict_row).execute(query, arguments)
        return cursor.fetchall() if cursor.description else []


class _InTransaction(BaseConnector):
    def get_sync_connector(self) -> BaseConnector:
        return self

    def execute_query_all_with_connection(
        self, connection: Connection, query: str, **arguments: Any
    ) -> list[dict[str, Any]]:
        deferred = [job._replace(args=Jsonb(job.args)) for job in arguments["jobs"]]
        return _execute(connection, query, {"jobs": deferred})


class _StoreConnector(BaseConnector):
    def __init__(self, store: Store) -> None:
        self._store = store

    async def execute_query_all_async(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        return await self._store.write(lambda transaction: _execute(transaction.connection, query, arguments))

    async def execute_query_one_async(self, query: str, **arguments: Any) -> dict[str, Any]:
        return (await self.execute_query_all_async(query, **arguments))[0]

    async def execute_query_async(self, query: str, **arguments: Any) -> None:
        await self.execute_query_all_async(query, **arguments)


class Queue(JobManager):
    def __init__(self, store: Store) -> None:
        super().__init__(_StoreConnector(store))

    async def remove(self, job: jobs.Job) -> None:
        # Procrastinate raises if the job is gone, as when another process has found it stalled.
        with suppress(ProgrammingError):
            await self.finish_job(job, jobs.Status.SUCCEEDED, delete_job=True)


_DEFERRER = JobManager(_InTransaction())


def _defer(transaction: Transaction, task: str, which: dict[str, Any], pause_s: float = 0) -> int | None:
    due = datetime.fromtimestamp(transaction.now + pause_s, UTC) if pause_s else None
    job = jobs.Job(
        queue=QUEUE, task_name=task, task_kwargs=which, lock=None, queueing_lock=None, scheduled_at=due
    )
    transaction.topics.add(bus.JOBS)
    return _DEFERRER.defer_job(job, connection=transaction.connection).id


def defer(log: ConversationLog) -> int | None:
    """Gives the job's id."""
    return _defer(log.transaction, TASK, {"key": log.head.key, "attempt": log.head.attempt})


def defer_delivery(transaction: Transaction, delivery: Delivery) -> None:
    _defer(transaction, DELIVERY_TASK, delivery._asdict(), delivery.pause_s)


def fetch(transaction: Transaction, worker_id: int) -> jobs.Job | None:
    """Give the worker the oldest job that is due. Procrastinate's own call would take a commit to itself."""
    found = _execute(transaction.connection, _FETCH, {"queues": [QUEUE], "worker_id": worker_id})
    if not found:
        raise UnknownWorker
    return None if found[0]["id"] is None else jobs.Job.from_row(found[0])


def delivery_of(job: jobs.Job) -> Delivery | None:
    """None for a turn's job."""
    return Delivery(**cast(Any, job.task_kwargs)) if job.task_name == DELIVERY_TASK else None


def attempt_of(job: jobs.Job) -> tuple[int, int]:
    """The conversation's key, and the attempt."""
    return cast(int, job.task_kwargs["key"]), cast(int, job.task_kwargs["attempt"])


def attempts_without_job(connection: Connection) -> Sequence[tuple[int, int]]:
    """Turns that were moved here from SQLite, or whose jobs someone has deleted."""
    return connection.exec_driver_sql(_WITHOUT_JOB, (TASK,)).tuples().all()


def deliveries_without_job(connection: Connection) -> list[Delivery]:
    """As with turns, and also those that a command has added."""
    return [Delivery(*each) for each in connection.exec_driver_sql(_DELIVERIES_WITHOUT_JOB, (DELIVERY_TASK,))]
