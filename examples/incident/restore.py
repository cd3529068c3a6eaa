"""Retain a coding agent's session in one flow, and restore it in a later one."""

import asyncio
import sys

from incident import TASK, TIMELINE, text_of

import inlay


async def main() -> None:
    async with inlay.Client() as client:
        async with client.flow(deadline_s=600) as flow:
            draft = await flow.call(
                "drafter", TASK, files={"timeline.md": TIMELINE}, session={"retain": True}
            )
        print("Draft:", text_of(draft.reply))

        receipt = draft.settlement.session
        if not isinstance(receipt, inlay.Retained):
            sys.exit(f"The draft stands, but its session was not kept: {receipt}")

        # The reference is a string that works once, so this could be another process, tomorrow.
        async with client.flow(deadline_s=600) as flow:
            later = await flow.call(
                "drafter", "Cut your brief to one line.", session={"restore": receipt.reference}
            )
        print("Later:", text_of(later.reply))
        print("Next receipt:", later.settlement.session)


if __name__ == "__main__":
    asyncio.run(main())
