"""The `[tools]` and `[mcp.*]` tables."""

from inlay.config.section import Section


class ToolSettings(Section):
    modules: list[str] = []


class McpSettings(Section):
    command: list[str] | None = None
    url: str | None = None
