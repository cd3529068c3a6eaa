"""Triages several tickets at once, each in a one-shot invocation, under one deadline."""

import asyncio

import inlay

TICKETS = ["Outage: nobody in our office can sign in.", "The export button is hard to find."]


async def main() -> None:
    async with inlay.Client() as client, client.flow(deadline_s=300) as flow:
        calls = [flow.call("triage", ticket, inputs={"plan": "free"}) for ticket in TICKETS]
        # return_exceptions keeps the other results when one ticket fails.
        outcomes = await asyncio.gather(*calls, return_exceptions=True)
    for ticket, outcome in zip(TICKETS, outcomes, strict=True):
        if isinstance(outcome, inlay.Call) and isinstance(outcome.reply, inlay.Result):
            route = "escalated" if "alert" in outcome.reply.bindings else "acknowledged"
            print(f"{ticket}\n  {route}: {outcome.reply.text}")
        else:
            print(f"{ticket}\n  failed: {outcome}")


if __name__ == "__main__":
    asyncio.run(main())
