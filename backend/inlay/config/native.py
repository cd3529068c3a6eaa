"""The `[clients.*]` and `[sessions]` tables."""

from typing import Literal

from inlay.config.section import Section


class ClientSettings(Section):
    profile: Literal["codex", "claude", "opencode", "gemini", "custom"]
    command: list[str] | None = None
    env: dict[str, str] = {}
    pass_env: list[str] = []
    records: list[str] = []

    @property
    def open_to_members(self) -> bool:
        return False


class SessionSettings(Section):
    pass
