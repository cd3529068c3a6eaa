"""`inlay replay`."""

from __future__ import annotations

import sys
from collections import Counter
from contextlib import aclosing, redirect_stdout, suppress
from itertools import zip_longest
from textwrap import wrap
from typing import TYPE_CHECKING, Annotated

import typer

from inlay.cli.running import as_operator, print_problem, printable

if TYPE_CHECKING:
    from inlay.core.replays import Conduct, ReplayedTurn, Report
    from inlay.core.rows import Usage
    from inlay.runtime.resources import Resources
    from inlay.service.access import Caller
    from inlay.service.replays.replaying import Replay

commands = typer.Typer()
MOST_LINES = 30


@commands.command()
def replay(
    file: Annotated[str, typer.Argument(help="An agent file, or a Python agent as app.py:agent.")],
    last: Annotated[
        int | None, typer.Option(min=1, max=100_000, metavar="N", help="The newest N turns. Default: 100.")
    ] = None,
    conversation: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="All turns of this one. It can be repeated.")
    ] = None,
    marked: Annotated[bool, typer.Option("--marked", help="All turns that have a thumb.")] = False,
    export: Annotated[
        typer.FileBinaryRead | None,
        typer.Option("--from", metavar="FILE", help="All turns of this export, in place of stored ones."),
    ] = None,
    agent_id: Annotated[
        str | None, typer.Option("--id", help="A Python agent's id. By default it comes from its name.")
    ] = None,
    estimate: Annotated[bool, typer.Option("--estimate", help="Only say what it would cost.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Show what an agent would have done in stored turns. No tool runs, and nothing is published."""
    from inlay.cli.publishing import read_source
    from inlay.client.connection import checked
    from inlay.core.errors import Invalid
    from inlay.core.replays import NewReplay
    from inlay.service.replays.replaying import prepare

    if export and not export.seekable():
        raise typer.BadParameter("a pipe cannot be read; save it as a file first.", param_hint="--from")
    stdout = sys.stdout

    async def run(resources: Resources, caller: Caller) -> Report | None:
        source = await read_source(resources, file, agent_id)
        which = {"last": last, "conversations": conversation or [], "marked": marked}
        wanted = checked(NewReplay, source=source.text, filename=source.filename, **which)
        async with prepare(resources, caller, wanted, source.code, export) as prepared:
            guess = await prepared.estimate()
            if not guess.turns:
                cause = (
                    f"None of those is a turn of {guess.agent} that has ended"
                    if export or marked or conversation
                    else f"No turn of {guess.agent} that has ended is stored in this home"
                )
                raise Invalid(f"{cause}, so nothing was tried.")
            size = f"{_count(guess.turns, 'turn')} of {_count(guess.conversations, 'conversation')}"
            print(f"{guess.agent}: {size} to replay, with about {_spent(guess.usage, guess.cost)}.")
            if estimate and as_json:
                print(guess.model_dump_json(), file=stdout)
            return None if estimate else await _follow(prepared)

    # The agent's own code may print too.
    with redirect_stdout(sys.stderr):
        report = as_operator(run)
    if report is None:
        return
    if as_json:
        print(report.model_dump_json(exclude={"done"}))
    else:
        _show(report)
    if report.error:
        print_problem(f"Error: {report.error}")
    raise typer.Exit(0 if report.passed else 1)


async def _follow(prepared: Replay) -> Report:
    """After Ctrl-C or SIGTERM it still gives the turns that have been paid for."""
    import asyncio
    import signal

    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from inlay.core.replays import Report

    following = asyncio.current_task()
    assert following
    following.get_loop().add_signal_handler(signal.SIGTERM, following.cancel)
    report, console, tenths = Report(total=0), Console(stderr=True), 0
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with (
        suppress(asyncio.CancelledError),
        Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar,
    ):
        task = bar.add_task("Replaying")
        async with aclosing(prepared.run()) as run:
            async for progress in run:
                report.add(progress)
                bar.update(task, total=report.total, completed=report.finished)
                before, tenths = tenths, report.finished * 10 // (report.total or 1)
                if tenths > before and not console.is_terminal:
                    print(f"{report.finished:,} of {report.total:,}", file=sys.stderr)
    if not report.done:
        error = f"It was interrupted after {report.finished:,} of {_count(report.total, 'turn')}."
        report.add(Report(total=report.total, done=True, error=error))
    return report


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def _spent(usage: Usage, cost: float | None) -> str:
    price = "price unknown" if cost is None else f"${cost:,.{2 if cost >= 0.1 or not cost else 4}f}"
    return f"{_count(usage.input_tokens + usage.output_tokens, 'token')} ({price})"


def _show(report: Report) -> None:
    from shutil import get_terminal_size

    width = max((get_terminal_size((120, 0)).columns - 5) // 2, 20)
    for turn in report.turns:
        if turn.verdict != "same":
            _show_turn(turn, width)
    counts = Counter[str](turn.verdict for turn in report.turns)
    verdicts = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.most_common())
    print(f"{verdicts or 'No turn was replayed'}. Used {_spent(report.usage, report.cost)}.")
    remarks = Counter(
        f"same: {note}" for turn in report.turns if turn.verdict == "same" for note in turn.notes
    )
    remarks.update(f"not replayed: {each.reason}" for each in report.skipped)
    for remark, count in remarks.most_common():
        print(f"  {count:,} {printable(remark)}")


def _show_turn(turn: ReplayedTurn, width: int) -> None:
    print(printable(f"{turn.verdict}: conversation {turn.conversation_id}, turn {turn.turn}"))
    for line in [*_wrapped([f"> {turn.message}"], 2 * width)[:3], *_wrapped(turn.notes, 2 * width)]:
        print(f"  {line}")
    sides = [["Before", *_lines(turn.before, width)], ["After", *_lines(turn.after, width)]]
    for before, after in zip_longest(*sides, fillvalue=""):
        print(f"  {before:<{width}} | {after}".rstrip())
    print()


def _lines(conduct: Conduct, width: int) -> list[str]:
    from inlay.core.text import json_text

    calls = [
        f"{each.name} {json_text(each.arguments)}: {each.status or 'no result'}" for each in conduct.calls
    ]
    reply = _wrapped(conduct.reply.splitlines(), width)
    reply[MOST_LINES:] = ["… (--json has more)"] * (len(reply) > MOST_LINES)
    return [*_wrapped(calls, width), *reply, *_wrapped([conduct.error or ""], width)]


def _wrapped(paragraphs: list[str], width: int) -> list[str]:
    return [line for each in paragraphs for line in wrap(printable(each), width)]
