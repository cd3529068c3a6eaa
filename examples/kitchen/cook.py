"""Chats with the kitchen helper in a terminal, answering its client tool and its approvals."""

import asyncio

import inlay


def oven(arguments: dict[str, int]) -> str:
    return "busy" if arguments["hour"] == 18 else "free"


def approve(call: inlay.PendingTool) -> bool:
    return input(f"Run {call.name} with {call.arguments}? [y/N] ").strip().lower() == "y"


async def main() -> None:
    async with inlay.Client() as client:
        chat = client.agent("kitchen", tools={"oven": oven}, approve=approve).chat()
        while message := input("You (nothing to quit): ").strip():
            async for event in chat.stream(message):
                match event:
                    case inlay.TextDelta(kind="assistant", path=""):
                        print(event.text, end="", flush=True)
                    case inlay.Result():
                        print("\nAllergens:", ", ".join(event.bindings["allergens"]["names"]) or "none")
                    case inlay.Failed():
                        print("\nFailed:", event.detail)


if __name__ == "__main__":
    asyncio.run(main())
