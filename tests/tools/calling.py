from inlay.core.tool import ToolContext

CALLER = ToolContext("member", "conversation-1", "call-1")


async def call(toolbox, name, /, **arguments):
    """Publish, check and call, as an agent does."""
    [spec] = await toolbox.describe(name)
    await toolbox.check(spec)
    return await toolbox.call(spec, arguments, CALLER)
