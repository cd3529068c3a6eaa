"""Item references, which clients send back in place of what they were told."""

import re

from inlay.api.compat.openai import responses
from inlay.api.compat.openai.reader import AnswerReader
from inlay.api.compat.openai.response_object import Json, response_id_in
from inlay.api.compat.openai.responses_request import Item
from inlay.api.parameters import Context
from inlay.core.errors import Invalid, NotFound, TooLarge
from inlay.core.text import without_code_fence
from inlay.service.exchanges import finding

_REPLY = re.compile(r"msg_[0-9a-f]{32}_([0-9]{1,9})")


async def resolved(context: Context, given: list[Item]) -> list[Item]:
    """Reasoning is left out, as is text that a crash cut off, which its response no longer has."""
    wanted = {name for each in given if (name := each.reference) is not None and not name.startswith("rs_")}
    room = context.resources.limits.openai_request_bytes
    known = await _plain_replies(context, wanted, room) if wanted else {}
    items, read = list[Item](), set[str]()
    for item in given:
        if (name := item.reference) is None:
            items.append(item)
        elif name in wanted:
            if name not in known and (response_id := response_id_in(name)) not in read:
                known |= {
                    each["id"]: each
                    for each in await _output_of(context, response_id)
                    if each["id"] in wanted
                }
                read.add(response_id)
            if found := known.get(name):
                items.append(Item.model_validate(found))
                if (room := room - len(items[-1].model_dump_json())) < 0:
                    raise TooLarge("input: the items that it refers to pass limits.openai_request_bytes.")
    return items


async def _plain_replies(context: Context, ids: set[str], room: int) -> dict[str, Json]:
    """Most items are a row as it is stored, and one read finds those of a long history."""
    places = {
        (response_id_in(each), int(match[1])): each for each in ids if (match := _REPLY.fullmatch(each))
    }
    texts = await context.resources.store.read(
        lambda connection: finding.own_replies(connection, context.caller, places, room), slow=True
    )
    return {
        places[place]: {"role": "assistant", "content": text}
        for place, text in texts.items()
        if without_code_fence(text) == text
    }


async def _output_of(context: Context, response_id: str) -> list[Json]:
    try:
        return (await responses.whole(await AnswerReader.of(context, response_id)))["output"]
    except NotFound:
        detail = (
            f"input: an item refers to the response {response_id}, which is not stored. Send the item itself."
        )
        raise Invalid(detail, code="item_not_found") from None
