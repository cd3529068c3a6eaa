import json
import random
import shutil
import tempfile
import uuid
import zipfile
from pathlib import Path

import pytest

import inlay
from inlay.agents.native.redaction import Redactor
from inlay.agents.native.workspace import repository
from inlay.agents.native.workspace.folder import Folder
from inlay.agents.native.workspace.git import Git
from inlay.agents.native.workspace.patches import EMPTY_TREE, PatchHistory
from inlay.config.limits import Limits
from inlay.config.settings import Config
from inlay.service.installation import open_installation
from tests.knowledge.folders import fill
from tests.native.calling import eventually, invoke, publish, shown
from tests.native.repositories import applied, commit, folder_of, git, patch_of, tree
from tests.support.acp_agent import client_toml, sandbox_settings
from tests.support.person import of_kind, refusal, texts

FILES = {"kept.txt": "one\ntwo\nthree\n", "old.txt": "old\n", "run.sh": "true\n", ".gitignore": "build/\n"}


def changed(snapshot):
    return [[file["path"] for file in row["data"]["files"]] for row in of_kind(snapshot, "changes")]


def notices(snapshot):
    return {row["data"]["code"]: row["text"] for row in of_kind(snapshot, "notice")}


def last_answer(snapshot):
    return texts(snapshot["rows"], "assistant")[-1]


async def begin(person, agent, text):
    conversation = await person.start(text, agent)
    return conversation, await person.at_rest(conversation)


async def test_a_chats_files_outlast_its_process_and_go_with_the_chat(host, caller, tmp_path):
    conversation, first = await begin(caller, publish(host, max_turns=1), "write work.txt Begun")
    assert [row["kind"] for row in first["rows"]] == ["user", "changes", "turn"]
    assert first["rows"][1]["data"]["files"] == [{"path": "work.txt", "added": 1, "removed": 0}]
    second = await caller.chat(conversation, "read work.txt")
    assert (last_answer(second), notices(second), changed(second)) == ("Begun", {}, [["work.txt"]])

    await caller.chat(conversation, "sh rm work.txt; echo new > later.txt")
    assert applied(await patch_of(caller, conversation), tmp_path / "copy") == {
        "later.txt": (b"new\n", False)
    }
    for route in ["patch", "changes", "changes/file?path=later.txt"]:
        response = await host.person(operator=True).request(
            "GET", f"/api/conversations/{conversation}/{route}"
        )
        assert response.status_code == 404
    for path in ["work.txt", "../marker.json", "/etc/hosts"]:
        response = await caller.request(
            "GET", f"/api/conversations/{conversation}/changes/file", params={"path": path}
        )
        assert response.status_code in (404, 422)

    await caller.ok("DELETE", f"/api/conversations/{conversation}")
    await eventually(lambda: not folder_of(host, conversation).parent.exists())


@pytest.mark.parametrize("ending", ["die", "fail No", "wait"])
async def test_a_turn_that_is_cut_off_has_its_changes_too(caller, coder, ending):
    conversation = await caller.start(f"write work.txt Begun\nsay Written\n{ending}", coder)
    await shown(caller, conversation, "Written")
    if ending == "wait":
        await caller.do(conversation, "cancel", {})
    snapshot = await caller.at_rest(conversation)
    assert changed(snapshot) == [["work.txt"]] and snapshot["rows"][-1]["data"]["type"] != "result"


async def test_an_invocation_whose_agent_is_killed_has_its_changes_too(caller, coder):
    call = await invoke(caller, coder, "write work.txt Begun\ngarbage\ndeaf")
    assert (await call.settlement())["error"]["code"] == "protocol_error"
    assert b"+Begun" in await patch_of(caller, call.conversation)


async def test_a_caller_fetches_what_its_invocation_wrote(host, caller, coder):
    script = "sh mkdir out; tr a-z A-Z < notes.md > out/loud.md; echo more >> notes.md\ninspect"
    async with inlay.Client(host.url, token=caller.token) as client:
        async with client.flow() as flow:
            call = await flow.call(coder, script, files={"notes.md": "given\n", "same.md": "same\n"})
        assert not Path(json.loads(call.reply.text)["cwd"]).exists()
        workspace = client.workspace(call.conversation_id)
        changes = await workspace.changes()
        assert [(each.path, each.change) for each in changes.files] == [
            ("notes.md", "modified"),
            ("out/loud.md", "created"),
        ]
        assert await workspace.read("out/loud.md") == b"GIVEN\n"
        assert b" given\n+more\n" in await workspace.patch()
    assert (
        last_answer(await caller.chat(call.conversation_id, "read same.md\nread notes.md"))
        == "same\ngiven\nmore\n"
    )


async def test_what_is_not_stored_is_named_when_the_folder_is_rebuilt(start_server, tmp_path, database):
    origin = commit(tmp_path / "origin", FILES)
    (origin / "kept.txt").write_text("not committed")
    before = tree(origin, with_git=True)
    client = client_toml(repository=str(origin), pass_env=["AGENT_KEY"], **sandbox_settings())
    server = start_server(
        f"{client}[limits]\nworkspace_file_bytes = 5000",
        database=database,
        env={"AGENT_KEY": "sk-0123456789"},
    )
    caller, agent = server.person(operator=True), publish(server, max_turns=1)
    script = [
        "sh echo private > .env; mkdir env; echo tool > env/tool",
        "sh echo .env >> .gitignore; mkdir build; echo built > build/out",
        "sh echo '*' > env/.gitignore",
        "sh seq 9000 > big.txt; echo $AGENT_KEY > key.txt",
        "sh sed -i /two/d kept.txt",
        "sh git -c user.name=A -c user.email=a@example.org commit -qam Mine; git log --format=%s",
    ]
    conversation, snapshot = await begin(caller, agent, "\n".join(script))
    [row] = of_kind(snapshot, "changes")
    assert texts(snapshot["rows"], "tool_result")[-1] == "Mine\nWork\n"
    assert changed(snapshot) == [[".gitignore", "kept.txt"]]
    assert {each["path"]: each["reason"] for each in row["data"]["not_stored"]} == {
        "big.txt": "too large",
        "key.txt": "holds a credential",
    }
    assert tree(origin, with_git=True) == before
    other, _ = await begin(caller, agent, "say Nothing")
    assert (folder_of(server, other) / "kept.txt").read_text() == FILES["kept.txt"]

    patch = await patch_of(caller, conversation)
    server.stop()
    shutil.rmtree(server.home / "workspaces")
    shutil.rmtree(server.home / "repositories")
    commit(origin, {"newer.txt": "newer"})
    server.start()
    assert await patch_of(caller, conversation) == patch
    snapshot = await caller.chat(conversation, "inspect")
    seen, told = json.loads(last_answer(snapshot)), notices(snapshot)["workspace_rebuilt"]
    assert all(
        name in told
        for name in [".env (ignored)", "build/ (ignored)", "big.txt (too large)", "key.txt (holds"]
    )
    assert told in seen["prompt"][1]["text"]
    assert [name for name in seen["files"] if not name.startswith(".git/")] == sorted(FILES)
    snapshot = await caller.chat(conversation, "sh git status --short; cat kept.txt")
    assert texts(snapshot["rows"], "tool_result")[-1] == " M .gitignore\n M kept.txt\none\nthree\n"
    assert len(changed(snapshot)) == 1


async def test_git_runs_nothing_that_a_workspace_names(caller, coder, tmp_path):
    run = f"touch {tmp_path}/ran"
    settings = "; ".join(
        f"git config {key} '{run}'" for key in ["core.fsmonitor", "filter.own.clean", "diff.own.textconv"]
    )
    attributes = "echo '* filter=own diff=own text=auto' > .gitattributes"
    files = f"{attributes}; printf 'a\\r\\n' > a.txt"
    script = f"quietly for d in . inner; do git init -q $d; (cd $d; {settings}; {files}); done"
    conversation, snapshot = await begin(caller, coder, script)
    await caller.chat(conversation, "quietly echo b >> inner/a.txt")
    assert changed(snapshot) == [[".gitattributes", "a.txt", "inner/.gitattributes", "inner/a.txt"]]
    assert b"+a\r\n+b\n" in await patch_of(caller, conversation, path="inner/a.txt")
    assert not (tmp_path / "ran").exists()


async def test_a_checkout_is_made_out_of_reach_of_an_agent_that_is_running(tmp_path, monkeypatch):
    mirror, workspace, run = tmp_path / "mirror", tmp_path / "chat" / "workspace", Git.run
    workspace.mkdir(parents=True)
    base = await repository.fetch(commit(tmp_path / "origin", FILES), mirror)
    folder = Folder(workspace, await PatchHistory(tmp_path / "chat" / "history").create(mirror), None)
    await folder.check_out(base, Limits(), Redactor([]))

    async def after_the_agent_has_written(*arguments, **options):
        (workspace / ".git").mkdir(exist_ok=True)
        with (workspace / ".git" / "config").open("a") as settings:
            settings.write(f"[core]\nfsmonitor = touch {tmp_path}/ran\n")
        return await run(*arguments, **options)

    monkeypatch.setattr(Git, "run", after_the_agent_has_written)
    await repository.give_git_folder(workspace, mirror, base, folder.index)
    assert not (tmp_path / "ran").exists()
    assert git(workspace, "status", "--short", "--branch") == "## inlay\n"


async def test_winding_back_leaves_a_file_that_was_not_stored_for_its_credential(tmp_path):
    (path := tmp_path / "workspace").mkdir()
    folder = Folder(path, await PatchHistory(tmp_path / "history").create(None), None)
    redactor = Redactor(["sk-0123456789"])
    (path / "settings.py").write_text("KEY = 'sk-0123456789'")
    (path / "first.txt").write_text("first")
    first = await folder.capture(EMPTY_TREE, Limits(), redactor)
    (path / "second.txt").write_text("second")
    await folder.capture(first.tree, Limits(), redactor)
    await folder.check_out(first.tree, Limits(), redactor)
    assert sorted(tree(path)) == ["first.txt", "settings.py"]
    assert (await folder.capture(first.tree, Limits(), redactor)).changes == []


async def test_winding_back_keeps_unstored_edits_of_tracked_files_and_names_what_it_cannot_keep(tmp_path):
    (path := tmp_path / "workspace").mkdir()
    folder = Folder(path, await PatchHistory(tmp_path / "history").create(None), None)
    rules = Limits(workspace_file_bytes=1024), Redactor(["sk-0123456789"])

    def files():
        return {str(each.relative_to(path)): each.read_text() for each in path.rglob("*") if each.is_file()}

    fill(path, dict.fromkeys(["key.py", "big.csv", "plain.txt", "data", "local.ini"], "first"))
    first = await folder.capture(EMPTY_TREE, *rules)
    (path / "data").unlink()
    (path / "local.ini").unlink()
    edits = {"key.py": "sk-0123456789", "big.csv": "x" * 2000, "data/big.csv": "y" * 2000}
    second = await folder.capture(first.tree, *rules)
    fill(path, edits | {"plain.txt": "more", ".gitignore": "*.ini", "local.ini": "mine", "new.ini": "mine"})
    await folder.capture(second.tree, *rules)

    unstored = await folder.check_out(first.tree, *rules)

    assert files() == edits | {"plain.txt": "first", "local.ini": "first"}
    assert (set(unstored.kept), unstored.lost) == ({*map(str.encode, edits)}, {b"local.ini", b"new.ini"})
    assert (await folder.capture(first.tree, *rules)).omitted == unstored.kept


async def test_the_notice_of_winding_back_names_an_edit_that_stays(caller, coder):
    conversation, _ = await begin(caller, coder, "write a.txt first")
    second = await caller.chat(conversation, "quietly truncate -s 20M a.txt; echo b | tee .gitignore b")
    edit = {"seq": of_kind(second, "user")[1]["seq"], "text": "sh wc -c a.txt"}
    await caller.do(conversation, "branches", edit)
    snapshot = await caller.at_rest(conversation)
    said = notices(snapshot)["workspace_wound_back"]
    assert "could not be stored: a.txt (too large)." in said and "removed or replaced: b." in said
    assert "20971520" in str(snapshot["rows"])


async def test_a_killed_server_records_what_the_turn_had_written(start_server):
    server = start_server(client_toml())
    caller, agent = server.person(operator=True), publish(server)
    call = await invoke(caller, agent, "sh echo one > done.txt\nsay Written\ndeaf")
    conversation = await caller.start("sh echo one > done.txt\nwrite last.txt two\nsay Written\ndeaf", agent)
    for each in (conversation, call.conversation):
        await shown(caller, each, "Written")
    server.kill()
    server.start()
    assert changed(await caller.at_rest(call.conversation)) == [["done.txt"]]
    assert changed(await caller.at_rest(conversation)) == [["done.txt", "last.txt"]]
    snapshot = await caller.chat(conversation, "read last.txt")
    assert last_answer(snapshot) == "two" and "workspace_rebuilt" not in notices(snapshot)


async def test_edits_regenerations_and_switches_take_the_files_and_the_agent_along(host, caller, coder):
    conversation, _ = await begin(caller, coder, "write a.txt first")
    second = await caller.chat(conversation, "write a.txt second\nwrite b.txt more\nsay Done")
    message = of_kind(second, "user")[1]["seq"]

    await caller.do(conversation, "branches", {"seq": message, "text": "inspect"})
    edited = await caller.at_rest(conversation)
    seen = json.loads(last_answer(edited))
    given = json.dumps(seen["prompt"])
    assert seen["files"] == ["a.txt"] and "write a.txt first" in given and "second" not in given
    assert notices(edited)["workspace_wound_back"] in given
    assert last_answer(await caller.chat(conversation, "read a.txt\nrecall")) == 'first["inspect"]'
    assert b"second" not in await patch_of(caller, conversation)

    await caller.ok("PATCH", f"/api/conversations/{conversation}", {"branch": message})
    assert b"+second" in await patch_of(caller, conversation)
    assert last_answer(await caller.chat(conversation, "read a.txt\nread b.txt\nrecall")) == "secondmore[]"

    counted = await caller.chat(conversation, "quietly echo once >> log.txt\nread log.txt")
    await caller.do(conversation, "branches", {"seq": of_kind(counted, "assistant")[-1]["seq"]})
    again = await caller.at_rest(conversation)
    assert (last_answer(again), changed(again)) == ("once\n", [["a.txt"], ["a.txt", "b.txt"], ["log.txt"]])


async def test_a_shared_workspace_is_neither_recorded_nor_wound_back(start_server, tmp_path):
    server = start_server(client_toml(workspace=str(tmp_path)))
    caller, agent = server.person(operator=True), publish(server)
    conversation, snapshot = await begin(caller, agent, "write a.txt first\nsay Done")
    assert changed(snapshot) == [] and (tmp_path / "a.txt").exists()
    assert refusal(await caller.post(conversation, "branches", {"seq": 1, "text": "Other"}))[0] == 422
    assert "shares" in (await caller.ok("GET", f"/api/agents/{agent}"))["cannot_branch"]


async def test_only_the_folders_of_deleted_chats_are_swept_away(tmp_path):
    stray, own = tmp_path / "workspaces" / str(uuid.uuid4()), tmp_path / "workspaces" / "project"
    for folder in (stray, own):
        folder.mkdir(parents=True)
    async with open_installation(Config(tmp_path)) as resources:
        await resources.kinds["native"].tidy(resources)
    assert (stray.exists(), own.exists()) == (False, True)


async def test_the_quota_bounds_what_is_stored_and_another_limit_the_folders(start_server):
    limits = "[limits]\nstorage_bytes_per_user = 100_000\nworkspace_bytes_per_user = 4_000_000"
    server = start_server(client_toml() + limits)
    caller, agent = server.person(operator=True), publish(server)
    conversation, snapshot = await begin(
        caller, agent, "sh seq 50000 > long.txt; echo one > short.txt\nsay Done"
    )
    assert changed(snapshot) == [] and "storage_bytes_per_user" in notices(snapshot)["changes_not_stored"]
    assert changed(await caller.chat(conversation, "sh rm long.txt")) == [["short.txt"]]
    exported = await caller.request("GET", f"/api/conversations/{conversation}/export?format=markdown")
    assert "short.txt +1 -0" in exported.text
    server.cli("backup", backup := server.home.parent / f"{conversation}.zip")
    assert not [name for name in zipfile.ZipFile(backup).namelist() if "workspaces" in name]

    def fills(name, megabytes):
        return f"sh mkdir -p .venv; head -c {megabytes}000000 /dev/urandom > {name}"

    def failure(snapshot):
        end = snapshot["rows"][-1]["data"]
        return end.get("code"), "workspace_bytes_per_user" in end.get("detail", "")

    caller, agent = server.person(operator=True), publish(server, max_turns=1)
    first, _ = await begin(caller, agent, fills(".venv/big", 3))
    second, snapshot = await begin(caller, agent, f"write a.txt Kept\n{fills('$HOME/big', 2)}\ndeaf")
    assert (failure(snapshot), changed(snapshot)) == (("limit_reached", True), [["a.txt"]])
    assert failure(await caller.chat(second, f"{fills('.venv/big', 2)}\ndeaf")) == ("limit_reached", True)
    assert last_answer(await caller.chat(second, "sh rm .venv/big\nread a.txt")) == "Kept"
    await caller.chat(first, f"{fills('.venv/big', 9)}\ndeaf")
    assert failure(await caller.chat(second, "say Refused")) == ("limit_reached", True)
    assert last_answer((await begin(server.person(operator=True), agent, "say Other"))[1]) == "Other"
    await caller.ok("DELETE", f"/api/conversations/{first}")
    await eventually(lambda: not folder_of(server, first).parent.exists())
    assert last_answer(await caller.chat(second, "say Again")) == "Again"


async def test_an_export_carries_the_files_but_not_the_agents_settings(host, caller, coder):
    conversation, _ = await begin(
        caller, coder, "sh mkdir .claude; echo hook > .claude/settings.json; printf '\\0\\377' > a.bin"
    )
    await caller.chat(conversation, "write b.txt text")
    exported = await caller.request("GET", f"/api/conversations/{conversation}/export")
    other = host.person(operator=True)
    await other.ok("POST", "/api/imports", content=exported.content)
    [copy] = (await other.history())["items"]
    assert await patch_of(other, copy["id"]) == await patch_of(caller, conversation)
    assert json.loads(last_answer(await other.chat(copy["id"], "inspect")))["files"] == ["a.bin", "b.txt"]


def change_at_random(chance, folder):
    names = ["a", "b c", 'qu"ote', "new\nline", "é", "-dash", "*"]
    path = folder.joinpath(*chance.choices(names, k=chance.choice([1, 1, 2])))
    if path.parent.is_symlink() or path.parent.is_file():
        path.parent.unlink()
    path.parent.mkdir(exist_ok=True)
    if path.is_file() and not path.is_symlink() and chance.random() < 0.5:
        return (
            path.chmod(path.stat().st_mode ^ 0o111)
            if chance.random() < 0.5
            else path.write_bytes(path.read_bytes() + b"x \r\n")
        )
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
    if (kind := chance.choice(["text", "text", "binary", "empty", "link", "gone"])) == "link":
        path.symlink_to(chance.choice(names))
    elif kind != "gone":
        path.write_bytes(
            {"text": b"line\n" * 5 + b"\xff", "binary": b"\0" + chance.randbytes(50), "empty": b""}[kind]
        )


@pytest.mark.parametrize("seed", range(3))
async def test_patches_give_back_any_folder(tmp_path, seed):
    chance, limits, patches, states = random.Random(seed), Limits(), {}, {}
    (path := tmp_path / "workspace").mkdir()
    history = await PatchHistory(tmp_path / "history").create(None)
    folder, before = Folder(path, history, None), EMPTY_TREE
    for turn in range(12):
        for _ in range(5):
            change_at_random(chance, path)
            if chance.random() < 0.2:
                await folder.capture(before, limits, Redactor([]))
        now = (await folder.capture(before, limits, Redactor([]))).tree
        states[now] = tree(path)
        for name, old in [(None, EMPTY_TREE), *([(str(turn), before)] if now != before else [])]:
            with tempfile.TemporaryFile() as file:
                await history.write_patch(old, now, file)
                file.seek(0)
                patches[name] = file.read()
        assert applied(patches.pop(None), tmp_path / f"copy{turn}") == states[now]
        before = now

    async def read(name, into):
        into.write(patches[name])

    assert (
        await (await PatchHistory(tmp_path / "other").create(None)).replay(EMPTY_TREE, list(patches), read)
        == before
    )
    for name in chance.sample(list(states), 5):
        await folder.check_out(name, limits, Redactor([]))
        assert tree(path) == states[name]
