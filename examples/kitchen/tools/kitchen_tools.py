import inlay

STOCK = {"eggs": 6, "onions": 3, "potatoes": 8, "tomatoes": 4}


@inlay.tool(idempotent=True)
def pantry() -> dict[str, int]:
    """How many of each ingredient are in stock."""
    return STOCK


@inlay.tool
def order_groceries(items: list[str], context: inlay.ToolContext) -> str:
    """Order ingredients for delivery."""
    # A real shop's API goes here, with context.call_id in its idempotency key.
    return f"Pretended to order {', '.join(items)} for {context.user}."
