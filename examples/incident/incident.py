"""What the three programs in this folder share."""

import inlay

TASK = "Draft a five-line incident brief from timeline.md."
TIMELINE = "09:12 Checkout errors begin after a deploy.\n09:20 The deploy is rolled back.\n09:31 Recovered.\n"
MONITORING = "09:12 Checkout errors at 40%.\n09:20 Rollback; errors at 15%.\n09:47 Errors at 0%.\n"


def text_of(reply: inlay.Reply) -> str:
    if isinstance(reply, inlay.Result):
        return reply.text
    raise RuntimeError(f"The turn gave no answer: {reply!r}")
