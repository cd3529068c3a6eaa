import asyncio
import json
import os
import signal
import sqlite3
import tempfile
import tomllib
from pathlib import Path

import psutil
import pytest

from inlay.agents.native import driver
from inlay.agents.native.disk_use import DiskUse
from inlay.agents.native.records import Records, Unretainable, collect, require_answer
from inlay.agents.native.redaction import Redactor
from inlay.agents.native.session import Session
from inlay.config.settings import Config
from inlay.core.errors import TurnFailure
from tests.native.calling import eventually, is_running
from tests.native.driving import answer, running
from tests.support.acp_agent import client_settings, sandbox_settings

MIB = 2**20


@pytest.fixture(autouse=True)
def nothing_is_left_behind(tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield
    assert not list(scratch.iterdir())
    commands = [" ".join(each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"])]
    assert not [command for command in commands if str(scratch) in command]


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


async def test_an_agent_gets_only_what_the_operator_listed(home, monkeypatch):
    monkeypatch.setenv("LISTED", "listed-value")
    monkeypatch.setenv("UNLISTED", "unlisted-value")
    (home / "auth.json").write_text('{"user": "member", "api_key": "key-in-a-file"}')
    settings = client_settings(env={"MODE": "plain"}, pass_env=["LISTED"], credentials={".a/b": "auth.json"})
    async with running(home, settings, files={"notes/facts.md": "Facts"}) as agent:
        seen = json.loads(await answer(agent, "inspect"))
        assert await answer(agent, "read ~/.a/b") == '{"user": "member", "api_key": "[redacted]"}'
    assert seen["env"].keys() == {"HOME", "PATH", "LANG", "TMPDIR", "MODE", "LISTED"}
    assert (seen["env"]["MODE"], seen["env"]["LISTED"]) == ("plain", "[redacted]")
    assert seen["group"] == seen["pid"] != os.getpgrp()
    assert seen["files"] == ["notes/facts.md"]
    assert Path(seen["cwd"]).parent == Path(seen["env"]["HOME"]).parent != home


async def test_an_operators_settings_keep_telemetry_off(home):
    settings = client_settings(profile="codex", records=[], files={".codex/config.toml": "own.toml"})
    (home / "own.toml").write_text('model = "mine"\n[features]\napps = true')
    async with running(home, settings) as agent:
        seen = tomllib.loads(await answer(agent, "read ~/.codex/config.toml"))
    assert (seen["model"], seen["analytics"]) == ("mine", {"enabled": False})
    assert (seen["features"]["apps"], seen["features"]["plugins"]) == (True, False)
    (home / "own.toml").write_text("model = mine")
    with pytest.raises(TurnFailure, match=r"cannot be parsed.*line 1"):
        async with running(home, settings):
            pass


async def test_a_configured_workspace_is_used_and_left_as_it_was(home):
    (home / "project").mkdir()
    (home / "project" / "kept.txt").write_text("kept")
    async with running(home, client_settings(workspace="project"), files={"kept.txt": "other"}) as agent:
        assert await answer(agent, "read kept.txt") == "kept"
    assert (home / "project" / "kept.txt").read_text() == "kept"


async def test_a_callers_files_cannot_become_the_agents_settings(home):
    settings = [".claude/settings.json", "app/.git/config", "./OpenCode.json", "opencode.json/."]
    async with running(home, client_settings(), files=dict.fromkeys([*settings, "./a.md"], "{}")) as agent:
        assert json.loads(await answer(agent, "inspect"))["files"] == ["a.md"]


@pytest.mark.parametrize(("overrides", "at_source"), [({}, "renewed"), (sandbox_settings(), "first")])
async def test_a_renewed_credential_reaches_its_source_except_from_a_sandbox(home, overrides, at_source):
    (home / "auth.json").write_text("first")
    async with running(home, client_settings(credentials={"auth": "auth.json"}, **overrides)) as agent:
        assert await answer(agent, "read ~/auth\nwrite ~/auth renewed\nread ~/auth") == "firstrenewed"
    assert (home / "auth.json").read_text() == at_source


async def test_a_sandbox_is_not_given_a_sign_in_that_it_would_use_up(home):
    (home / "auth.json").write_text(json.dumps({"tokens": {"refresh_token": "works-once"}}))
    with pytest.raises(TurnFailure, match="use an API key"):
        async with running(home, client_settings(credentials={"auth": "auth.json"}, **sandbox_settings())):
            pass


async def test_a_message_runs_only_the_slash_commands_that_are_listed(home):
    async with running(home, client_settings(slash_commands=["compact"])) as agent:
        for text in ["/logout", "\n / config mode=any", "\ufeff/compact2\nnow"]:
            with pytest.raises(TurnFailure, match="slash_commands"):
                agent.prompt(text)
        for text in ["/compact now", "/etc/hosts is wrong", "Try /logout"]:
            assert await answer(agent, text) == f"You said: {text}"


@pytest.mark.parametrize(
    "step",
    [
        "stop unheard-of",
        'raw {"id": 2, "error": "no"}\nwait',
        'raw {"method": "session/update", "params": []}\nwait',
        "raw " + "[" * 100_000 + "\nwait",
    ],
    ids=["stop reason", "error", "update", "nesting"],
)
async def test_a_malformed_message_ends_the_turn(home, step):
    async with running(home, client_settings()) as agent:
        with pytest.raises(TurnFailure) as failure:
            await answer(agent, step)
    assert failure.value.code == "protocol_error"


async def test_an_agent_does_not_outlive_its_keeper(home):
    async with running(home, client_settings()) as agent:
        pid = json.loads(await answer(agent, "on-exit linger\ninspect"))["pid"]
        psutil.Process(pid).parent().send_signal(signal.SIGKILL)
        await eventually(lambda: not is_running(pid))


async def test_only_the_conversations_records_are_kept_and_only_after_a_natural_exit(home, monkeypatch):
    (home / "auth.json").write_text("a-credential")
    settings = client_settings(credentials={"sessions/auth.json": "auth.json"})
    async with running(home, settings, files={"work.jsonl": "{}"}) as agent:
        await answer(agent, "write ~/other.jsonl {}")
        records = await agent.close_with_records(MIB)
    assert list(records.files) == [f"sessions/{records.session_id}.jsonl"]
    monkeypatch.setattr(driver, "EXIT_GRACE_S", 0.1)
    async with running(home, settings, records=records) as agent:
        await answer(agent, "on-exit linger")
        with pytest.raises(Unretainable, match="had to be killed"):
            await agent.close_with_records(MIB)


async def test_a_job_that_is_cancelled_while_it_ends_still_kills_its_agent(home):
    async with running(home, client_settings()) as agent:
        pid = json.loads(await answer(agent, "inspect"))["pid"]
        session = Session.__new__(Session)
        session.agent, session.starting, session._killing = agent, asyncio.create_task(asyncio.sleep(0)), None
        session._watching, session._disk, session.workspace = [], DiskUse(Config(home), 1), None
        await session.starting
        job = asyncio.create_task(session.kill())
        await asyncio.sleep(0)
        job.cancel()
        await eventually(lambda: not is_running(pid))


async def test_without_bubblewrap_a_sandboxed_client_does_not_start(home, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    with pytest.raises(TurnFailure, match="Install bubblewrap"):
        async with running(home, client_settings(**sandbox_settings())):
            pass


@pytest.mark.parametrize(
    ("overrides", "code", "named"),
    [
        ({"command": ["no-such-agent"]}, "agent_not_found", "no-such-agent"),
        ({"pass_env": ["NEVER_SET"]}, "client_misconfigured", "NEVER_SET is not set"),
        ({"credentials": {"a": "absent.json"}}, "client_misconfigured", "absent.json"),
        ({"workspace": "absent"}, "client_misconfigured", "not a folder"),
        ({**sandbox_settings(), "workspace": "."}, "client_misconfigured", "the sandbox must hide"),
        ({"env": {"SCRIPTED_START": "signin"}}, "sign_in_failed", "pass_env"),
        ({"env": {"SCRIPTED_START": "version"}}, "protocol_error", "version 99"),
        ({"env": {"SCRIPTED_START": "crash"}}, "agent_crashed", "could not start"),
        ({"env": {"SCRIPTED_START": "silent"}, "start_timeout_s": 0.2}, "agent_timeout", "0.2 s"),
    ],
)
async def test_a_failed_start_names_its_cause(home, overrides, code, named):
    with pytest.raises(TurnFailure, match=named) as failure:
        async with running(home, client_settings(**overrides)):
            pass
    assert failure.value.code == code


async def test_text_keeps_its_order_and_surrogate_pairs_cut_between_chunks(home):
    pieces = [str(number) for number in range(2000)]
    async with running(home, client_settings()) as agent:
        assert await answer(agent, "say " + "|".join(pieces)) == "".join(pieces)
        assert await answer(agent, "say a\ud83d|\ude00 \ud83d|b") == "a😀 \ufffdb"


async def test_a_clean_close_also_ends_what_the_agent_left_running(home):
    async with running(home, client_settings()) as agent:
        child = int(await answer(agent, "child"))
        assert os.getsid(child) == child
        assert await agent.close_with_records(MIB)
        assert not psutil.pid_exists(child)


async def test_the_sandbox_hides_the_servers_data_processes_and_other_workspaces(home, tmp_path):
    for name in ["home/inlay.db", "other/work.txt", "other-key.txt", "shown.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("content")
    plain = client_settings()
    (home / "inlay.toml").write_text("# content")
    # Even a folder that the operator shows does not bring the private ones inside it.
    shown = [tmp_path, *sandbox_settings()["sandbox_read"]]
    others = {"other": client_settings(workspace=tmp_path / "other", credentials={"a": "../other-key.txt"})}
    async with (
        running(home, plain, files={"mine.txt": "content"}) as neighbour,
        running(home, client_settings(sandbox=True, sandbox_read=shown), others) as agent,
    ):
        neighbours_file = Path(json.loads(await answer(neighbour, "inspect"))["cwd"], "mine.txt")
        for path in [
            home / "inlay.db",
            home / "inlay.toml",
            tmp_path / "other-key.txt",
            tmp_path / "other/work.txt",
            neighbours_file,
            f"/proc/{os.getpid()}/status",
        ]:
            assert await answer(neighbour, f"read {path}") != "unreadable"
            assert await answer(agent, f"read {path}") == "unreadable"
        assert await answer(agent, f"read {tmp_path}/shown.txt") == "content"
        assert await agent.close_with_records(MIB)


async def test_a_record_that_links_elsewhere_is_not_followed(home):
    (home / "private.jsonl").write_text("{}\n")
    async with running(home, client_settings()) as agent:
        await answer(agent, f"on-exit symlink {home}/private.jsonl")
        with pytest.raises(Unretainable, match="not a plain file"):
            await agent.close_with_records(MIB)


def test_a_database_is_collected_with_its_write_ahead_log_and_refused_when_cut(home, tmp_path):
    writer = sqlite3.connect(home / "agent.db", isolation_level=None)
    writer.executescript(
        "PRAGMA journal_mode = WAL; CREATE TABLE said (text); INSERT INTO said VALUES ('hi')"
    )
    content = collect(home, ("agent.db",), Redactor([]), MIB)["agent.db"]
    writer.close()
    (tmp_path / "copy.db").write_bytes(content)
    reader = sqlite3.connect(tmp_path / "copy.db")
    assert reader.execute("SELECT text FROM said").fetchall() == [("hi",)]
    reader.close()
    (home / "agent.db").write_bytes(content[: len(content) // 2])
    with pytest.raises(Unretainable, match="cut off"):
        collect(home, ("agent.db",), Redactor([]), MIB)


def test_records_cut_between_two_lines_are_noticed():
    lines = [
        json.dumps({"text": text}).encode() + b"\n" for text in ["Draft it.", 'It was "over" by then.\n']
    ]
    require_answer({"log.jsonl": b"".join(lines)}, 'It was "over" by then.\n')
    with pytest.raises(Unretainable, match="before its last answer"):
        require_answer({"log.jsonl": lines[0]}, 'It was "over" by then.\n')


def test_stored_records_that_changed_are_refused():
    records = Records("session", "scratch", {"log.jsonl": b"{}\n"})
    packed, checksum = records.pack()
    assert Records.unpack(packed, checksum) == records
    with pytest.raises(TurnFailure, match="damaged"):
        Records.unpack(packed[:-1], checksum)


async def test_a_scratch_folder_that_cannot_be_made_fails_the_start_clearly(home, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(home / "absent"))
    with pytest.raises(TurnFailure) as failure:
        async with running(home, client_settings()):
            pass
    assert failure.value.detail == "coder could not be started: No such file or directory."


@pytest.mark.parametrize(
    ("profile", "commands", "plain"),
    [
        (
            "gemini",
            ["$init", " $ memory add x", "/init", "/init\ufeff/x"],
            ["$5 is too much", "$HOME is unset", "$compact"],
        ),
        ("opencode", ["/init", "/nested/command"], ["$init"]),
        ("codex", ["/ logout", "/LOGOUT"], ["$skill", "/etc/hosts"]),
    ],
)
async def test_each_agents_own_way_of_writing_a_command_is_refused(home, profile, commands, plain):
    async with running(home, client_settings(profile=profile, records=[])) as agent:
        for text, files in [
            *((each, {}) for each in commands),
            ("/", {"a": "init"}),
            ("\ufeff", {"a": "/init"}),
        ]:
            with pytest.raises(TurnFailure, match="slash_commands"):
                agent.prompt(text, files)
        for text in plain:
            assert await answer(agent, text) == f"You said: {text}"


async def test_a_sandbox_bounds_memory(home):
    python = f"{client_settings()['command'][0]} -I -S"
    take = f"quietly ({python} -c 'b\"x\" * {{}} * 2**20' && echo fits || echo refused) > said\nread said"
    async with running(home, client_settings(**sandbox_settings(sandbox_memory_mib=200))) as agent:
        assert [await answer(agent, take.format(mib)) for mib in (20, 300)] == ["fits\n", "refused\n"]
