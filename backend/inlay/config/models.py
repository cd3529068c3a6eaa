"""The `[models.*]` and `[local_model]` tables."""

from pydantic import Field

from inlay.config.section import Section


class ModelSettings(Section):
    base_url: str
    name: str
    api_key_env: str | None = None
    context_tokens: int = Field(default=128_000, gt=0)


class LocalModelSettings(Section):
    name: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
