"""Small exports in each product's layout, and ways to send and read them."""

import io
import json
import zipfile

from inlay.config.settings import Settings
from inlay.service.transfer.files import ImportFile

START = 1_700_000_000


def encoded(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in members.items():
            archive.writestr(name, encoded(value))
    return file.getvalue()


def messages(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


def gpt_message(role, content, *, name=None, recipient="all", **metadata):
    return {
        "author": {"role": role, "name": name, "metadata": {}},
        "create_time": START + 0.5,
        "content": {"content_type": "text", "parts": [content]} if isinstance(content, str) else content,
        "status": "finished_successfully",
        "weight": 1.0,
        "metadata": metadata,
        "recipient": recipient,
    }


def chatgpt(name, *said, **fields):
    """One conversation with a single branch. Strings alternate between the user and the assistant."""
    mapping, parent = {"root": {"id": "root", "message": None, "parent": None, "children": []}}, "root"
    for at, each in enumerate(said):
        message = gpt_message(("user", "assistant")[at % 2], each) if isinstance(each, str) else each
        mapping[f"m{at}"] = {"id": f"m{at}", "message": message, "parent": parent, "children": []}
        mapping[parent]["children"].append(parent := f"m{at}")
    times = {"create_time": START + 0.25, "update_time": START + 60.5}
    return {"title": name, **times, "mapping": mapping, "current_node": parent, "id": name, **fields}


def open_webui(name, *said, **fields):
    tree, parent = {}, None
    for at, each in enumerate(said):
        given = {"content": each} if isinstance(each, str) else each
        role = ("user", "assistant")[at % 2]
        tree[f"m{at}"] = {"id": f"m{at}", "parentId": parent, "role": role, "timestamp": START + at, **given}
        parent = f"m{at}"
    chat = {"title": name, "models": ["small"], "history": {"messages": tree, "currentId": parent}}
    return {"id": name, "title": name, "chat": chat, "created_at": START, "updated_at": START + 60, **fields}


def inlay(*rows, **fields):
    """An export of one conversation. Each row is its kind, its text and its data."""
    at = "2024-01-01T00:00:00Z"
    listed = [
        {"seq": seq, "turn": 0, "kind": kind, "state": "done", "text": text, "data": data, "created_at": at}
        for seq, (kind, text, data) in enumerate(rows, 1)
    ]
    head = {"id": "elsewhere", "agent": "assistant", "version": 1, "title": "Kept", "status": "paused"}
    conversation = {**head, "created_at": at, "updated_at": at, "rows": listed, **fields}
    return {"inlay_export": 1, "conversations": [conversation]}


def read(value, unpacked_bytes=None):
    return list(ImportFile(io.BytesIO(encoded(value)), Settings(), unpacked_bytes).transcripts())


def said(transcript):
    return [(row.kind, row.text) for row in transcript.rows]


async def upload(person, value, **params):
    return await person.request("POST", "/api/imports", content=encoded(value), params=params)


async def imported(person, value, **params):
    """How many conversations were imported, skipped and failed."""
    report = (await upload(person, value, **params)).json()
    assert report.get("done") and report["error"] is None, report
    return report["imported"], report["skipped"], report["failed"]


async def newest(person):
    return await person.snapshot((await person.history())["items"][0]["id"])


async def seeded(person, *texts, title=None, agent="assistant"):
    body = {"agent": agent, "title": title, "messages": messages(*texts)}
    return (await person.ok("POST", "/api/conversations/import", body))["id"]
