"""Draft, then revise, in one conversation with a coding agent."""

import asyncio

from incident import TASK, TIMELINE, text_of

import inlay


async def main() -> None:
    async with inlay.Client() as client, client.flow(deadline_s=600) as flow:
        async with flow.conversation("drafter", TASK, files={"timeline.md": TIMELINE}) as talk:
            print("Draft:", text_of(await talk.initial))
            print("Revision:", text_of(await talk.prompt("Recovery was at 09:47. Correct the brief.")))
        print("Settled:", talk.settlement)


if __name__ == "__main__":
    asyncio.run(main())
