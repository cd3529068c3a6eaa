"""Measures Inlay beside its peers, and prints a Markdown table. Progress goes to standard error."""

import argparse
import asyncio
import gc
import resource
import sys
import tempfile
import traceback
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import uvloop

from benchmarks.paced_model import PacedModel, paced_model
from benchmarks.peers.driving import say
from benchmarks.peers.figures import Figure, Results, table
from benchmarks.peers.measures import QUICK, Measure, Sizes
from benchmarks.peers.measures.durability import KEPT
from benchmarks.peers.measures.first_token import FIRST_TOKEN
from benchmarks.peers.measures.footprint import IDLE, STORAGE
from benchmarks.peers.measures.load import CAPACITY, STREAMS
from benchmarks.peers.measures.reopening import PAGE, REOPEN
from benchmarks.peers.measures.steps import STEPS
from benchmarks.peers.product import Product, new_session
from benchmarks.peers.products.chainlit import Chainlit
from benchmarks.peers.products.inlay import Inlay, InlayFunction, InlayOpenAi
from benchmarks.peers.products.langgraph import LangGraph, LangGraphDelta
from benchmarks.peers.products.open_webui import OpenWebUI

PRODUCTS: dict[str, type[Product]] = {
    "inlay": Inlay,
    "inlay-function": InlayFunction,
    "inlay-openai": InlayOpenAi,
    "chainlit": Chainlit,
    "langgraph": LangGraph,
    "langgraph-delta": LangGraphDelta,
    "open-webui": OpenWebUI,
}
MEASURES = {
    "reopen": REOPEN,
    "page": PAGE,
    "streams": STREAMS,
    "first-token": FIRST_TOKEN,
    "steps": STEPS,
    "capacity": CAPACITY,
    "storage": STORAGE,
    "idle": IDLE,
    "kept": KEPT,
}
GIVE_UP_S = 600
OPEN_FILES = 10_240
FAILED = "failed"


async def take(
    measure: Measure, kind: type[Product], model: PacedModel, sizes: Sizes, machine: asyncio.Lock
) -> Sequence[Figure | str]:
    lines = measure.lines(sizes)
    if measure.needs not in (None, *kind.has):
        return [f"no {measure.needs}"] * len(lines)
    with tempfile.TemporaryDirectory() as home:
        async with machine, new_session() as http:
            product = kind(Path(home), model, http)
            product.machine = machine if measure.interleaved else None
            try:
                async with asyncio.timeout(GIVE_UP_S):
                    await product.start()
                    say(f"  {kind.title}, process {product.pid}")
                    cells = await measure.take(product, sizes)
            except Exception:
                traceback.print_exc()
                return [FAILED] * len(lines)
            finally:
                product.kill()
    say(f"    {kind.title}: {' / '.join(line.cell(cell) for line, cell in zip(lines, cells, strict=True))}")
    return cells


async def compare(measures: Sequence[str], kinds: Sequence[type[Product]], sizes: Sizes) -> Results:
    """Products take turns within a measure, so that a machine's slow spell falls on all of them."""
    results: Results = {}
    machine = asyncio.Lock()
    with paced_model() as model:
        for name in measures:
            say(name)
            measure = MEASURES[name]
            taken = await asyncio.gather(*(take(measure, kind, model, sizes, machine) for kind in kinds))
            for kind, cells in zip(kinds, taken, strict=True):
                for line, cell in zip(measure.lines(sizes), cells, strict=True):
                    results.setdefault(line, {})[kind.title] = cell
    return results


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = text.split(",")
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return names

    return parse


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    usual = [name for name in PRODUCTS if name not in ("open-webui", "inlay-function", "inlay-openai")]
    parser.add_argument("--only", type=some_of(MEASURES), default=[*MEASURES], help=",".join(MEASURES))
    parser.add_argument("--products", type=some_of(PRODUCTS), default=usual, help=",".join(PRODUCTS))
    parser.add_argument("--open-webui", action="store_true", help="add Open WebUI, a large install")
    parser.add_argument("--quick", action="store_true", help="small sizes, only to see that it all runs")
    options = parser.parse_args()
    kinds = [PRODUCTS[name] for name in dict.fromkeys(options.products + ["open-webui"] * options.open_webui)]
    for kind in kinds:
        kind.install()
    # The model and the servers inherit this.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))
    # A full collection in the clients would look like a slow server.
    gc.freeze()
    results = uvloop.run(compare(options.only, kinds, QUICK if options.quick else Sizes()))
    print(table(results, [kind.title for kind in kinds], Inlay.title))
    if any(FAILED in cells.values() for cells in results.values()):
        sys.exit("Some measures failed; the lines above the table say why.")


if __name__ == "__main__":
    main()
