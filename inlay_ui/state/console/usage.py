"""Turns, failures, time to first token and tokens, ready to draw."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypedDict

import reflex as rx

from inlay.core.console import Share, Totals, UsageReport
from inlay_ui.state.console.wording import duration, latency
from inlay_ui.state.polled import Polled


class Measure(NamedTuple):
    title: str
    worded: Callable[[Any], str]


MEASURES = {
    "turns": Measure("Turns", "{:,}".format),
    "failures": Measure("Failures", "{:,}".format),
    "first_token_s": Measure("Mean time to first token", latency),
    "tokens": Measure("Tokens", "{:,}".format),
}


class Bar(TypedDict):
    text: str
    percent: float
    """Of the largest among its neighbours."""


class Column(Bar):
    start: str


class Chart(TypedDict):
    measure: str
    title: str
    total: str
    peak: str
    columns: list[Column]


class Part(TypedDict):
    name: str
    bars: dict[str, Bar]


def _bars(totals: Sequence[Totals], measure: str) -> list[Bar]:
    values = [getattr(each, measure) for each in totals]
    largest = max((value or 0 for value in values), default=0) or 1
    worded = MEASURES[measure].worded
    return [Bar(text=worded(value), percent=round(100 * (value or 0) / largest, 2)) for value in values]


def _chart(report: UsageReport, measure: str) -> Chart:
    bars = _bars(report.periods, measure)
    tallest = max(bars, key=lambda bar: bar["percent"])
    return Chart(
        measure=measure,
        title=MEASURES[measure].title,
        total=MEASURES[measure].worded(getattr(report.total, measure)),
        peak=f"Peak {tallest['text']} in {duration(report.period_s)}" if tallest["percent"] else "",
        columns=[
            {**bar, "start": period.start.isoformat()}
            for bar, period in zip(bars, report.periods, strict=True)
        ],
    )


def _parts(shares: list[Share]) -> list[Part]:
    bars = {measure: _bars(shares, measure) for measure in MEASURES}
    return [
        Part(name=share.name, bars={measure: bars[measure][index] for measure in MEASURES})
        for index, share in enumerate(shares)
    ]


class Usage(Polled, rx.State):
    charts: rx.Field[list[Chart]] = rx.field(default_factory=list)
    by_agent: rx.Field[list[Part]] = rx.field(default_factory=list)
    by_user: rx.Field[list[Part]] = rx.field(default_factory=list)

    async def _read(self, asked: dict[str, Any]) -> None:
        report = UsageReport.model_validate(await self._get("/api/operator/usage", **asked))
        self.charts = [_chart(report, measure) for measure in MEASURES]
        self.by_agent, self.by_user = _parts(report.by_agent), _parts(report.by_user)
