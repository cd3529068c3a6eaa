"""What the adapters for all model APIs share: when to ask again, and what to make of a refusal."""

import asyncio
import random
import re
from abc import ABC, abstractmethod
from dataclasses import replace

from inlay.config.models import ModelSettings
from inlay.core.errors import TurnFailure
from inlay.core.messages import Message, Reasoning, ToolCall
from inlay.core.retry_after import LONGEST_WAIT_S
from inlay.models.context_size import ContextSize, Source
from inlay.models.failures import NO_IMAGES, Complaint, Explainer
from inlay.models.protocol import Identity, ImagesRefused, ModelReply, ModelRequest, ReplySink
from inlay.models.tariff import Tariff

CONNECT_TIMEOUT_S = 15
FIRST_BACKOFF_S = 0.25
SCHEMA_REFUSED = re.compile(r"schema|(response|output|text).format|json.mode|mime.type", re.IGNORECASE)
STALE_SIGNATURE = re.compile(
    r"signature|encrypted.content|thinking.{0,40}block|reasoning.{1,2}item|item (with id )?.(rs|msg|fc)_",
    re.IGNORECASE,
)


class Transient(Exception):
    """A failure before the first token that waiting may cure."""

    def __init__(self, failure: TurnFailure) -> None:
        self.failure = failure


class Rejected(Exception):
    """The provider answered with an error. `started` is whether any of the reply had come."""

    def __init__(self, complaint: Complaint, *, started: bool = False, wait_s: float | None = None) -> None:
        self.complaint = complaint
        self.started = started
        self.wait_s = wait_s


class Endpoint(ABC):
    can_summarise = True
    _explain: Explainer

    def __init__(self, alias: str, settings: ModelSettings, sources: list[Source]) -> None:
        self.settings = settings
        self.identity = Identity(alias, settings.provider, settings.name)
        self.takes_images = settings.images is not False
        self.tariff = Tariff.of(settings)
        parameters = settings.parameters
        reply_tokens = parameters.get("max_completion_tokens") or parameters.get("max_tokens")
        self.context = ContextSize(settings.context_tokens, reply_tokens, sources)

    @abstractmethod
    async def _attempt(self, request: ModelRequest, sink: ReplySink) -> ModelReply:
        """Ask once. Raises Rejected, Transient or TurnFailure."""

    @abstractmethod
    async def warm_up(self) -> None:
        """Load, off the event loop, what a first request would wait for."""

    @abstractmethod
    async def close(self) -> None: ...

    def _reworded(self, request: ModelRequest, complaint: Complaint) -> ModelRequest | None:
        """A request to send at once in place of one that was refused for its form, if there is one."""
        # After a change of key or account, old signatures would have the chat refused for good.
        if STALE_SIGNATURE.search(complaint.message) and (plain := unsigned(request)) != request:
            plain.sent.unsigned = True
            return plain
        if request.output_schema is not None and SCHEMA_REFUSED.search(complaint.message):
            return replace(request, system=request.instructions, output_schema=None)
        return None

    def _about_images(
        self, request: ModelRequest, complaint: Complaint, failure: TurnFailure
    ) -> ImagesRefused | None:
        if not any(message.images for message in request.messages):
            return None
        if NO_IMAGES.search(complaint.message):
            self.takes_images = bool(self.settings.images)
        elif failure.code != "model_error":
            return None
        return ImagesRefused(failure.code, failure.detail)

    async def complete(self, request: ModelRequest, sink: ReplySink) -> ModelReply:
        attempt = 0
        while True:
            try:
                return await self._attempt(request, sink)
            except Rejected as rejected:
                complaint, asked_s = rejected.complaint, rejected.wait_s
                if complaint.is_refusal:
                    return ModelReply("blocked")
                failure = self._explain.complaint(complaint)
                if rejected.started:
                    raise TurnFailure(failure.code, failure.detail) from None
                if not complaint.may_pass:
                    if reworded := self._reworded(request, complaint):
                        request = reworded
                        continue
                    raise self._about_images(request, complaint, failure) or failure from None
            except Transient as transient:
                failure, asked_s = transient.failure, None
            backoff_s = min(FIRST_BACKOFF_S * 2**attempt * random.uniform(1, 1.5), LONGEST_WAIT_S)
            wait_s = backoff_s if asked_s is None else asked_s
            if wait_s > LONGEST_WAIT_S:
                raise TurnFailure(failure.code, f"{failure.detail} (It asks for a wait of {wait_s:.0f} s.)")
            if attempt == self.settings.retries:
                raise failure
            attempt += 1
            sink.activity(f"The model is busy or away. Trying again ({attempt} of {self.settings.retries})…")
            await asyncio.sleep(wait_s)
            sink.activity(None)


def unsigned(request: ModelRequest) -> ModelRequest:
    return replace(request, messages=[*map(_unsigned, request.messages)])


def _unsigned(message: Message) -> Message:
    parts = [
        replace(part, opaque={}) if isinstance(part, ToolCall) else part
        for part in message.parts
        if not isinstance(part, Reasoning)
    ]
    return replace(message, parts=parts)
