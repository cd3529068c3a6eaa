"""What holds for an agent of either framework."""

import asyncio
import json

from tests.files.attaching import images_in, notices, picture, uploaded
from tests.support.frameworks import Ledger, answer_all, results, said, sent, settled
from tests.support.model_server import Gate, HttpError, Reasoning, Usage
from tests.support.person import of_kind

SYSTEM = ("system", "Mind the shop.")


async def test_replies_stream_tools_are_rows_and_the_next_message_has_the_history(
    member, model, shop, framework, tmp_path
):
    ledger, gate = Ledger(tmp_path), Gate()
    script = model.script(
        [Reasoning("Hm."), "One moment.", ledger.call("charge"), ledger.call("look"), Usage(10, 5)],
        ["Paid ", gate, "in \x00full 🎉.", Usage(20, 7)],
    )
    chat = await member.start(script.key, shop)
    async with member.events(chat) as stream:
        await stream.until_shown("Paid ")
    gate.release()
    snapshot = await settled(member, chat)

    assert said(snapshot) == ["One moment.", "Paid in \x00full 🎉."]
    assert sorted(results(snapshot)) == [("charge", "ok"), ("look", "ok")]
    end = snapshot["rows"][-1]["data"]
    assert end["usage"] == {"input_tokens": 30, "output_tokens": 12}
    assert end["answer_seq"] == of_kind(snapshot, "assistant")[-1]["seq"]
    if framework == "pydantic_ai":  # LangChain's OpenAI model drops the reasoning of other servers.
        assert [row["text"] for row in of_kind(snapshot, "reasoning")] == ["Hm."]

    thanks = model.script("Welcome.")
    await member.chat(chat, thanks.key)
    assert sent(thanks.requests[0]) == [
        *sent(script.requests[1]),
        ("assistant", "Paid in \x00full 🎉."),
        ("user", thanks.key),
    ]
    assert sent(thanks.requests[0])[0] == SYSTEM


async def test_an_approval_parks_the_turn_and_nothing_before_it_happens_twice(member, model, shop, tmp_path):
    for approved, effects in ((True, ["charge", "refund"]), (False, ["charge"])):
        ledger = Ledger(tmp_path)
        script = model.script(["First.", ledger.call("charge")], ledger.call("refund"), "Done.")
        chat = await member.start(script.key, shop)
        [call], snapshot = await answer_all(member, chat, approved=approved)

        assert (call["name"], call["needs"]) == ("refund", "approval")
        assert (ledger.effects, said(snapshot), len(script.requests)) == (effects, ["First.", "Done."], 3)
        assert results(snapshot) == [("charge", "ok"), ("refund", "ok" if approved else "denied")]
        assert ("did refund" if approved else "denied") in script.requests[2].messages[-1]["content"]


async def test_a_message_in_place_of_an_approval_leaves_a_valid_history(member, model, shop, tmp_path):
    ledger = Ledger(tmp_path)
    first, second = model.script(ledger.call("refund")), model.script("As you wish.")
    chat = await member.start(first.key, shop)
    assert (await settled(member, chat))["pending_tools"]
    await member.send(chat, second.key)

    assert said(await settled(member, chat)) == ["As you wish."]
    assert ledger.effects == []
    told = sent(second.requests[0])
    assert [role for role, _ in told] == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert told[3][1].startswith("Not ")


async def test_stop_hangs_up_on_the_model_which_later_sees_what_it_had_said(member, model, shop):
    first, second = model.script(["Once upon ", Gate()]), model.script("Fine.")
    chat = await member.start(first.key, shop)
    async with member.events(chat) as stream:
        await stream.until_shown("Once upon ")
    await member.do(chat, "cancel", {})
    await first.requests[0].disconnected
    stopped = await member.at_rest(chat)
    assert stopped["conversation"]["status"] == "cancelled"
    assert all(stopped["rows"][-1]["data"]["usage"].values())

    await member.chat(chat, second.key)
    assert sent(second.requests[0]) == [
        SYSTEM,
        ("user", first.key),
        ("assistant", "Once upon "),
        ("user", second.key),
    ]


async def test_a_tool_that_was_cut_off_is_repeated_only_with_consent(member, model, shop, tmp_path):
    ledger = Ledger(tmp_path)
    held = ledger.hold("charge")

    def insist(request):
        return "Paid." if request.messages[-1].get("content") == "did charge" else ledger.call("charge")

    script = model.script(insist)
    chat = await member.start(script.key, shop)
    await ledger.until("charge")
    await member.do(chat, "messages", {"text": f"Again {script.key}"}, params={"interrupt": True})
    held.unlink()
    assert results(await settled(member, chat)) == [("charge", "unknown")]
    assert "Outcome unknown" in json.dumps(script.requests[1].messages)
    assert ledger.effects == ["charge"]
    [call], snapshot = await answer_all(member, chat, approved=True)
    assert call["repeat"] and said(snapshot) == ["Paid."] and ledger.effects == ["charge"] * 2


async def test_regenerating_a_reply_keeps_the_calls_before_it_and_asks_about_those_after(
    member, model, shop, tmp_path
):
    ledger = Ledger(tmp_path)
    charging = ["Charging.", ledger.call("charge")]
    script = model.script(charging, "Paid.", "Settled.", "Taken.", charging)
    snapshot = await settled(member, chat := await member.start(script.key, shop))
    for words in ("Settled.", "Taken."):
        await member.do(chat, "branches", {"seq": of_kind(snapshot, "assistant")[-1]["seq"]})
        snapshot = await settled(member, chat)
        assert said(snapshot) == ["Charging.", words]
    assert [len(each["siblings"]) for each in snapshot["branches"]] == [3]

    await member.do(chat, "branches", {"seq": of_kind(snapshot, "assistant")[0]["seq"]})
    [call] = (await settled(member, chat))["pending_tools"]
    assert call["repeat"] and ledger.effects == ["charge"]


async def test_retry_goes_on_from_the_model_or_tool_that_failed(member, model, shop, tmp_path):
    done, jammed = Ledger(tmp_path), Ledger(tmp_path)
    broken = jammed.hold("broken")
    script = model.script(done.call("charge"), HttpError(400, "key sk-123"), jammed.call("charge"), "Done.")
    chat = await member.start(script.key, shop)
    for code in ("model_error", "agent_error"):
        failed = await member.at_rest(chat)
        assert failed["rows"][-1]["data"]["code"] == code and "sk-123" not in json.dumps(failed)
        if jammed.effects:
            broken.unlink()
        await member.do(chat, "retry")

    snapshot = await settled(member, chat)
    assert results(snapshot) == [("charge", "ok"), ("charge", "error"), ("charge", "ok")]
    assert (done.effects, said(snapshot), len(script.requests)) == (["charge"], ["Done."], 4)


async def test_history_follows_branches_and_forks(member, model, shop):
    async def history_in(conversation):
        probe = model.script("Seen.")
        await member.chat(conversation, probe.key)
        return [text for role, text in sent(probe.requests[0])[:-1] if role != "system"]

    chat = await member.start("one", shop)
    await settled(member, chat)
    await member.send(chat, "two")
    second = of_kind(await settled(member, chat), "user")[1]["seq"]
    await member.do(chat, "branches", {"seq": second, "text": "zwei"})
    edited = of_kind(await settled(member, chat), "user")[1]["seq"]
    assert await history_in(chat) == ["one", "echo: one", "zwei", "echo: zwei"]

    fork = (await member.do(chat, "fork", {"seq": edited, "text": "deux"}))["id"]
    await settled(member, fork)
    await member.ok("PATCH", f"/api/conversations/{chat}", {"branch": second})
    assert await history_in(chat) == ["one", "echo: one", "two", "echo: two"]
    await member.ok("DELETE", f"/api/conversations/{chat}")
    assert await history_in(fork) == ["one", "echo: one", "deux", "echo: deux"]


async def test_only_operators_can_read_the_frameworks_state(server, member, model, shop):
    chat = await member.start(model.script("Hello.").key, shop)
    owned = await settled(member, chat)
    async with member.events(chat) as stream:
        await stream.until(lambda _: owned["rows"][-1]["seq"] in stream.rows)
    exported = await member.ok("GET", f"/api/conversations/{chat}/export", params={"format": "json"})
    streamed = {"rows": stream.rows.values()}
    for given in (owned, streamed, *exported["conversations"]):
        steps = of_kind(given, "step")
        assert steps and not any("value" in row["data"] for row in steps)
    transcript = await server.person(operator=True).ok("GET", f"/api/operator/conversations/{chat}")
    assert any("value" in row["data"] for row in of_kind(transcript, "step"))


async def test_an_import_goes_on_from_what_was_said_and_its_stored_state_is_never_read(
    server, member, model, shop, tmp_path
):
    script = model.script(Ledger(tmp_path).call("charge"), "Paid.")
    chat = await member.start(script.key, shop)
    await settled(member, chat)
    exported = await member.ok("GET", f"/api/conversations/{chat}/export", params={"format": "json"})

    def spoil(value):
        if isinstance(value, dict) and value.get("kind") == "step":
            value["data"]["value"] = "Reading this would fail."
            return 1
        inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        return sum(map(spoil, inner))

    assert spoil(exported)
    other = server.person()
    await other.ok("POST", "/api/imports", content=json.dumps(exported))
    [imported] = (await other.history())["items"]
    probe = model.script("Seen.")
    await other.send(imported["id"], probe.key)
    message = of_kind(await settled(other, imported["id"]), "user")[-1]
    fork = (await other.do(imported["id"], "fork", {"seq": message["seq"]}))["id"]
    await settled(other, fork)
    await other.chat(imported["id"], f"Later {probe.key}")

    whole = [SYSTEM, ("user", script.key), ("assistant", ""), ("tool", "did charge"), ("assistant", "Paid.")]
    whole.append(("user", probe.key))
    later = [*whole, ("assistant", "Seen."), ("user", f"Later {probe.key}")]
    assert [sent(each) for each in probe.requests] == [whole, whole, later]


async def test_tools_that_block_do_not_hold_up_other_chats(server, model, shop, tmp_path):
    ledgers, people = [Ledger(tmp_path) for _ in range(12)], [server.person() for _ in range(4)]
    held = [each.hold("charge") for each in ledgers]
    chats = [
        (people[at % 4], await people[at % 4].start(model.script(each.call("charge"), "Paid.").key, shop))
        for at, each in enumerate(ledgers)
    ]
    await asyncio.gather(*(each.until("charge") for each in ledgers))
    for flag in held:
        flag.unlink()
    assert [said(await settled(*each)) for each in chats] == [["Paid."]] * 12


async def test_attachments_reach_the_model_and_stay_in_its_history(member, model, shop):
    files = [
        await uploaded(member, "red.png", picture()),
        await uploaded(member, "note.txt", b"Buy saffron."),
    ]
    script = model.script("Seen.")
    await settled(member, chat := await member.start(script.key, shop, attachments=files))
    long = await uploaded(
        member, "long.txt", b"Nothing much happens here.\n\n" * 12_000 + b"The zebra is named Jo."
    )
    await member.do(chat, "messages", {"text": f"Which zebra? {script.key}", "attachments": [long]})

    assert notices(await settled(member, chat)) == ["document_searched"]
    for request in script.requests:
        assert len(images_in(request)) == 1 and "Buy saffron." in json.dumps(request.messages)
    assert "named Jo" in script.requests[1].prompt and len(script.requests[1].prompt) < 60_000
