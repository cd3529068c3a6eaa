"""An MCP server with tools that misbehave. It speaks over stdio, or over HTTP on the port given."""

import asyncio
import os
import sys

from mcp.server.mcpserver import Context, Image, MCPServer

server = MCPServer("peer", log_level="ERROR")


@server.tool()
def inspect(context: Context) -> dict[str, object]:
    request = context.request_context.request
    return {
        "pid": os.getpid(),
        "environment": dict(os.environ),
        "meta": dict(context.request_context.meta),
        "authorization": request and request.headers.get("authorization"),
    }


@server.tool()
def picture():
    return ["A dot:", Image(data=b".", format="png")]


@server.tool()
async def hang():
    await asyncio.Event().wait()


@server.tool()
def die():
    os._exit(1)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
