"""Whatever was shown is stored, at whichever instant the server is killed."""

import asyncio
import itertools
import random
from contextlib import suppress

import httpx

from tests.support.model_server import Pace, Reasoning
from tests.support.person import texts

KILLS = 12
TALKERS = 6
PIECES = ["plain ", "naïve ", "漢字", "🙂", "\n\n", "x" * 300]


class Talker:
    """Chats without pause, and keeps all that the server showed or acknowledged."""

    def __init__(self, member, script):
        self.member, self.script = member, script
        self.id = self.stream = None
        self.acknowledged = []

    async def talk(self, on_event):
        with suppress(httpx.TransportError):
            self.id = await self.member.start(self.script.key)
            self.acknowledged.append(self.script.key)
            async with self.member.events(self.id) as self.stream:
                while event := await self.stream.next():
                    on_event()
                    if event.name == "row" and event.data["kind"] == "turn":
                        text = f"{len(self.acknowledged)} {self.script.key}"
                        await self.member.send(self.id, text)
                        self.acknowledged.append(text)

    async def check(self):
        """Returns how many characters were shown in rows that the kill cut off."""
        if self.id is None:
            return 0
        await self.member.at_rest(self.id)
        rows = (await self.member.snapshot(self.id, limit=1000))["rows"]
        assert [row["seq"] for row in rows] == list(range(1, len(rows) + 1))
        assert texts(rows, "user")[: len(self.acknowledged)] == self.acknowledged
        ended = [row["turn"] for row in rows if row["kind"] == "turn"]
        assert ended == list(range(len(texts(rows, "user"))))
        cut_off = 0
        for seq, shown in self.stream.rows.items() if self.stream else ():
            stored = rows[seq - 1]
            if shown["state"] == "open":
                assert stored["text"].startswith(shown["text"]) and stored["state"] != "open"
                cut_off += len(shown["text"])
            else:
                assert stored == shown
        return cut_off


async def test_every_character_that_was_shown_survives_a_kill(start_server, model):
    server, chance = start_server(), random.Random(7)
    member, cut_off = server.person(), 0

    def reply(_request):
        pieces = chance.choices(PIECES, k=chance.choice([1, 5, 40]))
        return [Pace(chance.choice([0.001, 0.01])), *map(Reasoning, pieces[:3]), *pieces]

    for _ in range(KILLS):
        talkers = [Talker(member, model.script(reply)) for _ in range(TALKERS)]
        seen, last, time_to_kill = itertools.count(1), chance.randint(1, 200), asyncio.Event()

        def count(seen=seen, last=last, time_to_kill=time_to_kill):
            if next(seen) == last:
                time_to_kill.set()

        talking = asyncio.gather(*(talker.talk(count) for talker in talkers))
        await time_to_kill.wait()
        server.kill()
        await talking
        server.start()
        cut_off += sum([await talker.check() for talker in talkers])
    assert cut_off > 0, "no kill came in the middle of a reply"
