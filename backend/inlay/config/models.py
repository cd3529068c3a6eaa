"""The `[models.*]` and `[local_model]` tables."""

from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    HttpUrl,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from inlay.config.section import Section

RESERVED_PARAMETERS = {"model", "messages", "stream", "tools"}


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


Url = Annotated[str, AfterValidator(_http_url)]
Variable = Annotated[str, AfterValidator(_variable)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
HeaderValue = Annotated[str, Field(pattern=r"^[ -~]*$")]


class ModelSettings(Section):
    base_url: Url
    name: str = Field(min_length=1)
    api_key_env: Variable | None = None
    context_tokens: PositiveInt = 128_000
    idle_timeout_s: PositiveFloat = 300
    """How long the provider may send nothing, before the first token or after it."""
    retries: NonNegativeInt = 3
    report_usage: bool = True
    """Whether to send `stream_options`, which a few providers refuse."""
    parameters: Annotated[dict[str, Any], AfterValidator(_parameters)] = {}
    headers: dict[HeaderName, HeaderValue] = {}
    headers_env: dict[HeaderName, Variable] = {}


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
