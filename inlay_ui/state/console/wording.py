"""Figures as a person reads them at a glance."""

from datetime import UTC, datetime

_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def duration(seconds: float) -> str:
    """The two largest units, such as "3 min 20 s"."""
    left, parts = max(0, int(seconds)), []
    for size, unit in _UNITS:
        amount, left = divmod(left, size)
        if amount or parts:
            parts.append(f"{amount} {unit}" if amount else "")
    return " ".join(parts[:2]).strip() or "0 s"


def since(moment: datetime) -> str:
    return _roughly((datetime.now(UTC) - moment).total_seconds())


def until(moment: datetime) -> str:
    return _roughly((moment - datetime.now(UTC)).total_seconds())


def _roughly(seconds: float) -> str:
    return duration(seconds // 60 * 60) if seconds >= 60 else "under 1 min"


def latency(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
