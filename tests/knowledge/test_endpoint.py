from types import SimpleNamespace

import pytest

from inlay.config.embeddings import EmbeddingSettings
from inlay.knowledge.embeddings import Embedder, NoEmbeddings
from tests.knowledge.endpoint import Endpoint

REFUSALS = {
    "llama-server": (500, "input (596 tokens) is too large to process. increase the physical batch size"),
    "Ollama": (400, "the input length exceeds the context length"),
    "vLLM": (400, "This model's maximum context length is 512 tokens. However, you requested 596 tokens"),
    "TEI": (413, "Input validation error: `inputs` must have less than 512 tokens. Given: 596"),
}


@pytest.fixture
async def served():
    with Endpoint() as endpoint:
        embedder = Embedder(
            EmbeddingSettings(base_url=f"http://127.0.0.1:{endpoint.server_port}/v1", name="small")
        )
        yield endpoint, embedder
        await embedder.close()


@pytest.mark.parametrize("server", REFUSALS)
async def test_a_text_that_is_too_long_for_the_model_is_embedded_by_its_start(served, server):
    endpoint, embedder = served
    expected = await embedder.passages(["refund", "bike", "holiday"])
    endpoint.refusal = lambda texts: REFUSALS[server] if max(map(len, texts)) > 512 else None
    dense, whole = "bike " + "0.25," * 240, "and " * 120 + "holiday"
    assert await embedder.passages(["refund", dense, whole]) == expected
    assert await embedder.question(dense) == expected[1]


async def test_an_endpoint_that_takes_only_a_few_texts_at_once_gets_them_whole(served):
    endpoint, embedder = served
    texts = [f"{'and ' * number}bike" for number in range(32)]
    endpoint.refusal = lambda texts: (422, "batch size is larger than allowed") if len(texts) > 10 else None
    assert len(await embedder.passages(texts)) == 32
    assert endpoint.texts == texts


async def test_a_refusal_that_no_smaller_request_cures_is_soon_reported(served):
    endpoint, embedder = served
    asked = []
    endpoint.refusal = lambda texts: asked.append(texts) or (400, "This model does not support embeddings")
    with pytest.raises(NoEmbeddings, match="answered 400"):
        await embedder.passages(["bike " * 240] * 32)
    assert len(asked) < 12


async def test_a_wait_that_the_endpoint_asks_for_is_kept_or_reported(served, monkeypatch):
    async def sleep(seconds):
        waits.append(seconds)
        endpoint.retry_after = "3600"

    endpoint, embedder = served
    endpoint.status, endpoint.retry_after, waits = 429, "20", []
    monkeypatch.setattr("inlay.knowledge.endpoint.asyncio", SimpleNamespace(sleep=sleep))
    with pytest.raises(NoEmbeddings, match="a wait of 3600 s"):
        await embedder.passages(["bike"])
    assert waits == [20]
