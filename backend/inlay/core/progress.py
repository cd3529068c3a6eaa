"""Progress, rebuilt from the lifecycle rows of a window.

A `node` row says that a node began. The node is done once another begins at its own depth or
above; the `turn` row says what became of the nodes that were still running.
"""

from collections.abc import Iterable
from typing import Any, Protocol

from inlay.core.conversations import NodeProgress, NodeStatus, Progress, RunProgress, SubagentProgress
from inlay.core.rows import Status, child_path

LIFECYCLE_KINDS = ("node", "turn")
_LEFT_AS: dict[str, NodeStatus] = {"cancelled": "cancelled", "failed": "failed", "completed": "done"}


class Lifecycle(Protocol):
    @property
    def kind(self) -> str: ...
    @property
    def turn(self) -> int: ...
    @property
    def path(self) -> str: ...
    @property
    def data(self) -> dict[str, Any]: ...


def progress_of(rows: Iterable[Lifecycle], status: Status, outputs: dict[str, dict[str, Any]]) -> Progress:
    """`status` is the conversation's, which a turn that has not closed yet shares."""
    began: dict[str, Lifecycle] = {}
    statuses: dict[str, NodeStatus] = {}
    unfinished: list[str] = []
    last = None
    for row in rows:
        if row.kind == "node":
            name = child_path(row.path, row.data["node"])
            statuses.update({each: "done" for each in unfinished if statuses[each] in ("running", "waiting")})
            unfinished = [each for each in unfinished if name.startswith(each + "/")] + [name]
            statuses.update(dict.fromkeys(unfinished, "running"))
            began.pop(name, None)
            began[name] = row
        elif row.kind == "turn":
            paused_in = [frame["path"] for frame in row.data.get("position", {}).get("frames", [])]
            for name in unfinished:
                statuses[name] = _LEFT_AS.get(row.data["status"], "waiting" if name in paused_in else "done")
        else:
            continue
        last = row
    if last is None:
        return Progress()
    if last.kind == "node" and status == "awaiting_tool":
        statuses.update(dict.fromkeys(unfinished, "waiting"))
    return Progress(
        run=RunProgress(turn=last.turn, status=last.data["status"] if last.kind == "turn" else status),
        nodes=[
            NodeProgress(node=row.data["node"], path=row.path, type=row.data["type"], status=statuses[name])
            for name, row in began.items()
        ],
        subagents=[
            SubagentProgress(
                path=name, agent=row.data["agent"], status=statuses[name], outputs=outputs.get(name, {})
            )
            for name, row in began.items()
            if row.data["type"] == "subagent"
        ],
    )
