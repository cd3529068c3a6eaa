"""`inlay worker`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import typer

from inlay.cli.running import as_operator, raise_open_file_limit

if TYPE_CHECKING:
    from inlay.runtime.resources import Resources
    from inlay.service.access import Caller

commands = typer.Typer()


@commands.command()
def worker() -> None:
    """Run turns and serve nothing. It needs PostgreSQL."""
    from inlay.cli.logs import configure_logging

    configure_logging()
    raise_open_file_limit()
    as_operator(_work)


async def _work(resources: Resources, _operator: Caller) -> None:
    import gc

    from inlay.runtime.dispatch import dispatching
    from inlay.runtime.shutdown import Shutdown

    shutdown = Shutdown()
    async with dispatching(resources, serving=False, working=True) as dispatch:
        # What start-up made lives for good, so the collector need not walk it again and again.
        gc.freeze()
        print(f"Inlay is running turns from {resources.store.database}", flush=True)
        await shutdown.asked.wait()
        await dispatch.drain(shutdown.hurried)
