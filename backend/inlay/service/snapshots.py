"""Opening one's own conversation. The newest window of a few is kept, as people switch between chats."""

from collections import OrderedDict
from typing import NamedTuple

from inlay.core.withholding import withhold
from inlay.runtime.resources import Resources
from inlay.service.access import Caller
from inlay.service.conversations import Target, own
from inlay.store import Connection
from inlay.store.log import reading
from inlay.store.log.reading import Window

MOST_KEPT = 32
LARGEST_KEPT = 256 * 1024


class _Encoded(NamedTuple):
    body: bytes
    made_from: object
    """What decides the body, or None while text streams, which raises no revision."""


_KEPT = OrderedDict[str, _Encoded]()


async def as_json(resources: Resources, caller: Caller, target: Target, window: Window) -> bytes:
    """A Snapshot. Access and the conversation's revision are read every time."""
    kept = _KEPT.get(target.id)

    def read(connection: Connection) -> _Encoded:
        head = own(connection, caller, target)
        made_from = head.key, head.revision, head.updated_at, window
        if kept and kept.made_from == made_from:
            return kept
        snapshot = reading.snapshot(connection, head, window)
        withhold(snapshot.rows)
        return _Encoded(snapshot.encoded(), None if head.open_seqs else made_from)

    found = await resources.store.read(read, slow=window.is_anchored)
    if found.made_from and not window.is_anchored and len(found.body) <= LARGEST_KEPT:
        _KEPT[target.id] = found
        _KEPT.move_to_end(target.id)
        if len(_KEPT) > MOST_KEPT:
            _KEPT.popitem(last=False)
    return found.body
