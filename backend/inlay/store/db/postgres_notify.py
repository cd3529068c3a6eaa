"""Carrying wake-ups between processes by LISTEN and NOTIFY. One that is lost costs a reader one poll."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from sqlalchemy import Connection

from inlay.store.bus import POLL_S, Bus
from inlay.store.db.database import Database, run_on_driver

CHANNEL = "inlay"
TOPICS_PER_PAYLOAD = 500
"""Keeps a payload under PostgreSQL's 8,000 bytes."""


def send(connection: Connection, origin: str, topics: Collection[str]) -> None:
    """They go out when the transaction commits."""
    listed = list(topics)
    for start in range(0, len(listed), TOPICS_PER_PAYLOAD):
        payload = " ".join([origin, *listed[start : start + TOPICS_PER_PAYLOAD]])
        run_on_driver(connection, "SELECT pg_notify(%s, %s)", (CHANNEL, payload))


async def listen(database: Database, bus: Bus) -> None:
    """Publish what other processes send, until cancelled."""
    import psycopg

    _, where = database.engine.dialect.create_connect_args(database.url)
    while True:
        with suppress(psycopg.Error):
            async with await psycopg.AsyncConnection.connect(autocommit=True, **where) as connection:
                await connection.execute(f"LISTEN {CHANNEL}")
                async for notification in connection.notifies():
                    origin, _, topics = notification.payload.partition(" ")
                    if origin != bus.origin:
                        bus.publish(topics.split())
        await asyncio.sleep(POLL_S / 2)
