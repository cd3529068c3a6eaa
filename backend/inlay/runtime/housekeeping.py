"""Periodic chores. Each is safe to repeat, so every serving or working process does them all."""

import asyncio
import ctypes
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import cache, partial

from inlay.runtime import flows
from inlay.runtime.costs import price_calls
from inlay.runtime.race import cancel_and_wait
from inlay.runtime.resources import Resources
from inlay.store import aging, clock, search
from inlay.store.db.database import StorageUnavailable
from inlay.store.log import staging

logger = logging.getLogger(__name__)
DEADLINES_EVERY_S = 0.5
SWEEP_EVERY_S = 30
TRANSIENT_EVERY_S = 2
TRANSIENT_FOR_S = 5
"""How long the caller of an unstored turn has to take the rest of its answer."""
PRICES_EVERY_S = 600
SEARCH_EVERY_S = 2


@asynccontextmanager
async def housekeeping(resources: Resources) -> AsyncIterator[None]:
    store = resources.store
    chores = [
        (DEADLINES_EVERY_S, partial(flows.end_overdue, store)),
        (SWEEP_EVERY_S, partial(sweep, resources)),
        (TRANSIENT_EVERY_S, lambda: aging.erase_transient(store, time.time() - TRANSIENT_FOR_S)),
        (SWEEP_EVERY_S, partial(staging.drop_abandoned, store)),
        (SWEEP_EVERY_S, resources.library.tidy),
        *((SWEEP_EVERY_S, partial(kind.tidy, resources)) for kind in resources.kinds.values()),
        (SEARCH_EVERY_S, partial(search.settle, store)),
        (PRICES_EVERY_S, partial(price_calls, store)),
        (SWEEP_EVERY_S, _return_freed_memory),
    ]
    if disk := store.database.disk:
        chores.append((SWEEP_EVERY_S, lambda: asyncio.to_thread(disk.keep_reserve)))
    tasks = [asyncio.create_task(every(seconds, chore)) for seconds, chore in chores]
    try:
        yield
    finally:
        await cancel_and_wait(tasks)


async def every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await chore()
        except StorageUnavailable:
            pass
        except Exception:
            logger.exception("A periodic chore failed")
        await asyncio.sleep(seconds)


async def _return_freed_memory() -> None:
    """glibc keeps freed memory until it is asked for it. Other C libraries lack the call."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        await asyncio.to_thread(trim, ctypes.c_size_t(0))


async def sweep(resources: Resources) -> None:
    store = resources.store
    now = time.time()
    seen = await clock.check(store, now)
    if seen.doubt:
        _warn_once(seen.doubt)
        now = seen.trusted
    await aging.drop_expired(store, now)
    if days := resources.config.settings.erase_after_days:
        await aging.erase_older(store, now - days * clock.DAY_S)
    await aging.finish_erasing(store)


@cache
def _warn_once(doubt: str) -> None:
    logger.warning("%s", doubt)
