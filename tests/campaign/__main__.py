"""The long fault campaign. The seed fixes the faults and their order, though not their exact instants."""

import argparse
import asyncio
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.campaign.campaign import run_campaign
from tests.campaign.checker import violations


def figures(campaign):
    evidence = campaign.evidence
    rows = [row for log in evidence.logs.values() for row in log["rows"]]
    last_shown = {(name, row["seq"]): row for name, seen in evidence.shown.items() for row in seen}
    endings = [row["data"].get("code") or row["data"]["type"] for row in rows if row["kind"] == "turn"]
    return {
        "faults": campaign.faults.total(),
        **{f"  {name.replace('_', ' ')}": count for name, count in sorted(campaign.faults.items())},
        "messages accepted": len(evidence.accepted),
        **{f"  ended as {name}": count for name, count in Counter(endings).most_common()},
        "characters shown": sum(len(row["text"]) for row in last_shown.values()),
        "replies cut off by a crash": sum(row["data"].get("cause") == "crash" for row in rows),
        "runs of a non-idempotent tool": len(evidence.runs),
        "calls closed as outcome unknown": sum(row["data"].get("status") == "unknown" for row in rows),
    }


def main():
    parser = argparse.ArgumentParser("python -m tests.campaign", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--postgresql", type=int, default=200, metavar="FAULTS")
    parser.add_argument("--sqlite", type=int, default=40, metavar="FAULTS")
    options, folder, wrong = parser.parse_args(), Path(tempfile.mkdtemp(prefix="inlay-campaign-")), []

    def tick(_name):
        print(".", end="", file=sys.stderr, flush=True)

    for database in ("postgresql", "sqlite"):
        if faults := getattr(options, database):
            began = time.monotonic()
            running = run_campaign(
                database, folder / database, faults=faults, seed=options.seed, on_fault=tick
            )
            campaign = asyncio.run(running)
            wrong += (found := violations(campaign.evidence))
            print(f"\n{database}, seed {options.seed}, {time.monotonic() - began:.0f} s")
            for label, figure in {**figures(campaign), "violations": len(found)}.items():
                print(f"{label:<40} {figure:>10,}", flush=True)
    if wrong:
        sys.exit("\n".join([*wrong[:50], f"Each process's output is under {folder}."]))
    shutil.rmtree(folder)


main()
