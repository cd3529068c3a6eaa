"""A model behind an OpenAI-compatible Chat Completions endpoint."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import aiohttp
from yarl import URL

from inlay.config.credentials import Credentials
from inlay.config.models import ModelSettings
from inlay.core.errors import TurnFailure
from inlay.core.retry_after import retry_after
from inlay.models.chat_completions import sizes
from inlay.models.chat_completions.assembler import Assembler, ReportedError, parse_json
from inlay.models.chat_completions.reading import Event, read_body, read_events, succeeded
from inlay.models.chat_completions.request import Dialect
from inlay.models.chat_completions.session import open_session, proxy_failure
from inlay.models.context_size import Source
from inlay.models.endpoint import Endpoint, Rejected, Transient
from inlay.models.failures import Complaint, Explainer
from inlay.models.price_list import listed_size
from inlay.models.protocol import ModelReply, ModelRequest, ReplySink

DRAIN_S = 0.05
PROBE_S = 2
PROBE_TOOL = {
    "name": "inlayprobe",
    "description": "A test.",
    "parameters": {"type": "object", "properties": {}},
}


class ChatCompletions(Endpoint):
    def __init__(self, alias: str, settings: ModelSettings) -> None:
        assert settings.base_url
        credentials = Credentials(settings.base_url, settings)
        base = URL(credentials.url)
        path = base.raw_path.rstrip("/").removesuffix("/chat/completions")
        self._base = sizes.at(base, path)
        self._url = sizes.at(base, f"{path}/chat/completions")
        self._template_url = sizes.at(base, f"{path.removesuffix('/v1')}/apply-template")
        self._shows_tools = False
        self._headers = {"content-type": "application/json", "accept-encoding": "identity"}
        self._headers |= credentials.headers
        self._explain = Explainer(alias, settings, credentials)
        self._dialect = Dialect(settings)
        self._opening: asyncio.Task[aiohttp.ClientSession] | None = None
        sources = [
            Source(1000, self._served_size),
            Source(6000, lambda: listed_size(settings.name, credentials.address)),
        ]
        super().__init__(alias, settings, sources)

    async def warm_up(self) -> None:
        await self._client()

    async def close(self) -> None:
        if self._opening:
            with suppress(TurnFailure):
                await (await self._client()).close()

    async def _client(self) -> aiohttp.ClientSession:
        self._opening = self._opening or asyncio.create_task(
            open_session(self._base, self._headers, self.settings.idle_timeout_s)
        )
        return await asyncio.shield(self._opening)

    async def _served_size(self) -> int | None:
        return await sizes.served(await self._client(), self._base, self.settings)

    def _reworded(self, request: ModelRequest, complaint: Complaint) -> ModelRequest | None:
        return request if self._dialect.learn(request, complaint) else super()._reworded(request, complaint)

    async def _attempt(self, request: ModelRequest, sink: ReplySink) -> ModelReply:
        client, body = await self._client(), self._dialect.body(request)
        assembler = Assembler(sink, has_tools=bool(request.tools))
        try:
            async with client.post(self._url, data=body, allow_redirects=False) as response:
                if request.tools and succeeded(response) and response.headers.get("server") == "llama.cpp":
                    await self._check_template(client)
                if succeeded(response) and "text/event-stream" in response.headers.get("content-type", ""):
                    await self._read_stream(response, assembler)
                else:
                    await self._read_whole(response, assembler)
        except ReportedError as error:
            raise Rejected(Complaint.read(None, error.body), started=assembler.started) from None
        except aiohttp.ClientError as error:
            # After the finish reason only the usage is still to come, and the reply stands without it.
            if assembler.finish_reason is None:
                if isinstance(error, aiohttp.SocketTimeoutError):
                    raise self._explain.silent() from None
                if assembler.started:
                    raise self._explain.cut_off() from None
                unreachable = self._explain.unreachable(error, timed_out=isinstance(error, TimeoutError))
                raise Transient(proxy_failure(error) or unreachable) from None
        return assembler.reply()

    async def _check_template(self, client: aiohttp.ClientSession) -> None:
        """llama-server drops tools that the chat template has no place for, but will show its prompt."""
        if self._shows_tools:
            return
        probe = {
            "model": self.settings.name,
            "messages": [{"role": "user", "content": "Hello"}],
            "tools": [{"type": "function", "function": PROBE_TOOL}],
        }
        with suppress(aiohttp.ClientError, TimeoutError, ValueError, KeyError, TypeError):
            async with (
                asyncio.timeout(PROBE_S),
                client.post(self._template_url, json=probe, allow_redirects=False) as response,
            ):
                self._shows_tools = PROBE_TOOL["name"] in parse_json(await read_body(response))["prompt"]
            if not self._shows_tools:
                raise self._explain.tools_dropped()

    async def _read_whole(self, response: aiohttp.ClientResponse, assembler: Assembler) -> None:
        """An error, or the reply of a server that ignores `stream`."""
        body = await read_body(response)
        if not (succeeded(response) and "json" in response.headers.get("content-type", "")):
            complaint = Complaint.read(response.status, body.decode(errors="replace"))
            raise Rejected(complaint, wait_s=retry_after(response.headers))
        self._feed(assembler, body)
        if not (assembler.started or assembler.finish_reason):
            raise self._explain.garbled()

    async def _read_stream(self, response: aiohttp.ClientResponse, assembler: Assembler) -> None:
        async with aclosing(read_events(response, assembler.lull)) as events:
            async for name, data in events:
                if data.startswith(b"[DONE]"):
                    if not (assembler.started or assembler.finish_reason):
                        break
                    return await _drain(events)
                if name == b"error":
                    raise ReportedError(data.decode(errors="replace"))
                if data and name != b"ping":
                    self._feed(assembler, data)
        if assembler.finish_reason is None:
            raise self._explain.cut_off()

    def _feed(self, assembler: Assembler, data: bytes) -> None:
        try:
            assembler.feed(parse_json(data))
        except (ValueError, TypeError, AttributeError, KeyError, RecursionError):
            raise self._explain.garbled() from None


async def _drain(events: AsyncGenerator[Event, None]) -> None:
    """A connection is reused only once its response has ended, which should be now."""
    with suppress(TimeoutError, aiohttp.ClientError):
        async with asyncio.timeout(DRAIN_S):
            async for _ in events:
                pass
