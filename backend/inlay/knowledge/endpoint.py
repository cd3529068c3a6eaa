"""An OpenAI-compatible embeddings endpoint."""

import asyncio
import os
from collections.abc import Sequence

import httpx
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from inlay.config.embeddings import EmbeddingSettings
from inlay.core.errors import Unavailable
from inlay.core.retry_after import LONGEST_WAIT_S, retry_after

TIMEOUT_S = 120
SHORTEST_CUT = 200
"""A text of so few characters is not refused for its length."""


class _Embedding(BaseModel):
    index: int = 0
    embedding: list[FiniteFloat] = Field(min_length=1)


class _Embeddings(BaseModel):
    data: list[_Embedding]


class Endpoint:
    def __init__(self, settings: EmbeddingSettings) -> None:
        """It blocks, to load the certificates."""
        self._settings = settings
        self._http = httpx.AsyncClient(timeout=TIMEOUT_S)

    async def embed(self, texts: list[str], waits_s: Sequence[float]) -> list[list[float]]:
        asked_s = 0.0
        try:
            response = await self._post(texts)
            asked_s = retry_after(response.headers) or 0
            fault = None if response.is_success else f"Its endpoint answered {response.status_code}."
            may_pass = response.status_code == 429 or response.is_server_error
        except httpx.HTTPError as error:
            fault, may_pass = f"Its endpoint cannot be reached ({type(error).__name__}).", True
        else:
            if fault is None:
                return await asyncio.to_thread(_vectors_in, response.content, len(texts))
            if _may_be_too_large(response) and (halves := _halved(texts)):
                return [vector for half in halves for vector in await self.embed(half, waits_s)]
        if asked_s > LONGEST_WAIT_S:
            raise Unavailable(f"{fault} It asks for a wait of {asked_s:.0f} s.")
        if not (may_pass and waits_s):
            raise Unavailable(f"{fault} An operator can check [embeddings] in inlay.toml.")
        await asyncio.sleep(max(waits_s[0], asked_s))
        return await self.embed(texts, waits_s[1:])

    async def _post(self, texts: list[str]) -> httpx.Response:
        settings, headers = self._settings, {}
        if settings.api_key_env:
            key = os.environ.get(settings.api_key_env, "").strip()
            if not (key and key.isascii()):
                raise Unavailable(f"The variable {settings.api_key_env} holds no key.")
            headers["Authorization"] = f"Bearer {key}"
        url = httpx.URL(settings.base_url or "")
        url = url.copy_with(path=f"{url.path.rstrip('/')}/embeddings")
        return await self._http.post(url, json={"model": settings.name, "input": texts}, headers=headers)

    async def close(self) -> None:
        await self._http.aclose()


def _may_be_too_large(response: httpx.Response) -> bool:
    """Few endpoints cut a text to their model's length. llama-server refuses a longer one with 500."""
    status = response.status_code
    return status in (400, 413, 422) or (status == 500 and b"too large" in response.content)


def _halved(texts: list[str]) -> list[list[str]]:
    """Smaller requests: for each half of the texts, or for the first half of the only one."""
    if middle := len(texts) // 2:
        return [texts[:middle], texts[middle:]]
    return [[text[: len(text) // 2]] for text in texts if len(text) > SHORTEST_CUT]


def _vectors_in(body: bytes, count: int) -> list[list[float]]:
    try:
        data = sorted(_Embeddings.model_validate_json(body).data, key=lambda each: each.index)
    except ValidationError:
        data = []
    if len(data) != count or len({len(each.embedding) for each in data}) != 1:
        raise Unavailable("Its endpoint did not answer with one vector for each text.")
    return [each.embedding for each in data]
