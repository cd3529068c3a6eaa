"""The `[models.*]` and `[local_model]` tables."""

import os
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    HttpUrl,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from inlay.config.section import Section

RESERVED_PARAMETERS = {"model", "messages", "stream", "tools"}
OPENAI_URL = "https://api.openai.com/v1"
PROVIDER_PREFIXES = {
    *("anthropic", "google", "google-cloud", "openai", "openai-responses", "bedrock"),
    *("azure", "cerebras", "fireworks", "groq", "openrouter", "together", "xai"),
}
"""What `--model` takes before a colon. None is a model's name at Ollama, as `mistral:7b` is."""


def _http_url(url: str) -> str:
    if not url.strip().lower().startswith(("http://", "https://")):
        raise ValueError("give an address that starts with http:// or https://")
    return str(HttpUrl(url))


def _variable(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError("give the name of an environment variable, such as OPENAI_API_KEY, not its value")
    return name


def _parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    if reserved := sorted(RESERVED_PARAMETERS & parameters.keys()):
        raise ValueError(f"Inlay sets {reserved[0]} itself; remove it")
    for name in ("max_tokens", "max_completion_tokens"):
        if not isinstance(parameters.get(name, 0), int):
            raise ValueError(f"{name} must be a whole number")
    return parameters


Dollars = Annotated[float, Field(ge=0, le=1e9)]
Url = Annotated[str, AfterValidator(_http_url)]
Variable = Annotated[str, AfterValidator(_variable)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
HeaderValue = Annotated[str, Field(pattern=r"^[ -~]*$")]


class Price(Section):
    """In US dollars for a million tokens. Without a price of their own, cached ones cost as `input` does."""

    input: Dollars
    output: Dollars
    cached_input: Dollars | None = None
    cache_write: Dollars | None = None


class ModelSettings(Section):
    provider: Annotated[str, Field(pattern=r"^[a-z0-9/-]+$")] | None = None
    """One of Pydantic AI's, such as `anthropic`. Without it the endpoint speaks Chat Completions."""
    base_url: Url | None = Field(default=None, validate_default=True)
    name: str = Field(min_length=1)
    api_key_env: Variable | None = None
    selectable: bool = False
    """Whether users may choose it in place of `default`."""
    price: Price | None = None
    context_tokens: PositiveInt | None = None
    images: bool | None = None
    """Whether the model takes images. Without it, it does until its endpoint says otherwise."""
    idle_timeout_s: PositiveFloat = 300
    """How long the provider may send nothing, before the first token or after it."""
    retries: NonNegativeInt = 3
    report_usage: bool = True
    """Whether to send `stream_options`, which a few providers refuse."""
    parameters: Annotated[dict[str, Any], AfterValidator(_parameters)] = {}
    headers: dict[HeaderName, HeaderValue] = {}
    headers_env: dict[HeaderName, Variable] = {}

    @field_validator("base_url")
    @classmethod
    def _has_an_address(cls, url: str | None, info: ValidationInfo) -> str | None:
        if url is None and info.data.get("provider") is None:
            raise ValueError('Field required, unless there is a provider such as "anthropic"')
        return url

    @property
    def seller(self) -> str:
        """Whom to look for in the price list. It is stored, so it lacks the password and the query."""
        if self.base_url is None:
            return self.provider or ""
        url = urlsplit(self.base_url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    def place(self, alias: str, key: str) -> str:
        """Where an operator changes `key`, for messages."""
        return f"{key} under [models.{alias}] in inlay.toml"


class CommandLineModel(ModelSettings):
    """What `inlay serve --model` names, which has no table."""

    @classmethod
    def named(cls, model: str) -> Self:
        provider, _, name = model.partition(":")
        if provider in PROVIDER_PREFIXES and name:
            return cls(provider=provider, name=name)
        base_url = os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
        return cls(base_url=base_url, name=model, api_key_env="OPENAI_API_KEY")

    def place(self, alias: str, key: str) -> str:
        if key in ("name", "provider"):
            return "the --model option"
        if key == "base_url":
            return "the provider's address" if self.provider else "OPENAI_BASE_URL"
        return f"{key} in a [models.{alias}] table in inlay.toml, used in place of --model"


class LocalModelSettings(Section):
    name: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    """A Hugging Face repository, or the full path of a folder with the same files."""
    context_tokens: PositiveInt = 1280
    """Small, because reading a prompt on a CPU is slow."""
    reply_tokens: PositiveInt = 512
    temperature: float = Field(default=0.2, ge=0)

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if self.reply_tokens >= self.context_tokens:
            raise ValueError("reply_tokens must be less than context_tokens")
        return self
