"""A drafter and an independent reviewer work in parallel. If the facts were wrong, a successor takes over."""

import asyncio

from incident import MONITORING, TASK, TIMELINE, text_of

import inlay


async def review(flow: inlay.Flow) -> dict | None:
    files = {"timeline.md": TIMELINE, "monitoring.md": MONITORING}
    try:
        call = await flow.call("reviewer", "Does the log contradict the timeline?", files=files)
    except inlay.InlayError as error:
        print("The review failed, so the draft is unreviewed:", error.detail)
        return None
    return call.reply.bindings.get("review") if isinstance(call.reply, inlay.Result) else None


async def main() -> None:
    async with (
        inlay.Client() as client,
        client.flow(deadline_s=900) as flow,
        flow.conversation("drafter", TASK, files={"timeline.md": TIMELINE}) as talk,
    ):
        verdict = await review(flow)  # The drafter is at work meanwhile.
        if verdict and verdict["timeline_is_wrong"]:
            # The reviewer only decides. The replacement is this program's own text.
            successor = await talk.handoff(files={"timeline.md": MONITORING})
            print("Handed off with this summary:", talk.summary)
            brief = await successor.initial
        else:
            brief = await talk.initial
            if verdict and verdict["comment"]:
                brief = await talk.prompt(f"Revise it if this comment calls for it: {verdict['comment']}")
        print("Brief:", text_of(brief))


if __name__ == "__main__":
    asyncio.run(main())
