import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inlay.agents.native.redaction import REDACTED, Redactor, StreamRedactor, credentials_in_file

# Each ends as it or the other begins, which is what trips a redactor that holds text back.
CREDENTIALS = ["abab-secret-ab", "ab-other-token-a"]
texts = st.lists(st.sampled_from([*CREDENTIALS, "a", "b", "ab", "-", " ", "secret", "é"]), max_size=12)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(texts, st.lists(st.integers(0, 120)))
def test_however_text_is_cut_only_its_credentials_change(parts, cuts):
    text = "".join(parts) + "."
    edges = [0, *sorted(cuts), None]
    redactor = Redactor(CREDENTIALS)
    stream = StreamRedactor(redactor)
    shown = "".join(stream.feed(text[edges[i] : edges[i + 1]]) for i in range(len(edges) - 1))
    assert shown + stream.finish() == redactor.text(text)
    assert not any(credential in shown for credential in CREDENTIALS)


@pytest.mark.parametrize(("end", "shown"), [("abab-secret", REDACTED), ("ab", "ab")])
def test_text_that_ends_in_most_of_a_credential_does_not_show_it(end, shown):
    stream = StreamRedactor(Redactor(CREDENTIALS))
    assert stream.feed(f"key: {end}") + stream.finish() == f"key: {shown}"


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"auth_mode": "ordinary", "tokens": {"access_token": "the-credential"}}),
        json.dumps({"claudeAiOauth": {"accessToken": "the-credential", "plan": "ordinary"}}, indent=2),
        "MODE=ordinary\r\nAPI_KEY=the-credential\r\n",
        'mode = "ordinary"\napi_key = "the-credential"',
        "the-credential\n",
    ],
)
def test_a_credential_file_gives_up_its_credentials_and_nothing_else(content):
    redactor = Redactor(credentials_in_file(content))
    assert redactor.text("ordinary the-credential") == f"ordinary {REDACTED}"
