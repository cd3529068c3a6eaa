"""A job's agent process: started afresh or from a retained session, and at the end closed and retained."""

import asyncio
import pathlib
import time
from functools import partial
from typing import TYPE_CHECKING

from inlay.agents.native.attachments import NOTE_NAME, AttachmentFolder
from inlay.agents.native.disk_use import DiskUse
from inlay.agents.native.launch import Launch, client_named
from inlay.agents.native.profiles import profile_of
from inlay.agents.native.prompt import Message, missed_between
from inlay.agents.native.records import Records, Unretainable
from inlay.agents.native.slots import Slot
from inlay.agents.native.workspace.notices import notice_of
from inlay.agents.native.workspace.places import lasting_root
from inlay.agents.native.workspace.workspace import Workspace
from inlay.core.errors import TurnFailure
from inlay.core.rows import NoticeData
from inlay.core.sessions import SESSION_STATES
from inlay.offload.threads import import_off_the_loop
from inlay.runtime.race import cancel_and_wait
from inlay.store import Connection, Head, sessions
from inlay.store.log.path import Path
from inlay.store.log.turn_log import TurnLog
from inlay.store.store import until_storage_answers

if TYPE_CHECKING:
    from inlay.agents.native.driver import NativeAgent
    from inlay.agents.native.turn import Turn

HOUR_S = 3600
NEWS_NAME = "workspace-notice.md"
OTHER_BRANCH = "The agent's session belongs to another branch."

Notice = tuple[NoticeData, str]


class Session:
    """The process starts in a task of its own, so that a stop ends the turn at once and the start goes on."""

    def __init__(
        self,
        slot: Slot,
        client: str,
        files: dict[str, str],
        *,
        chat: bool,
        may_restore: bool,
        why_new: str | None,
    ) -> None:
        self.seen_seq = 0
        """The last row that the agent knows of."""
        self.client = client
        self.agent: NativeAgent | None = None
        self.workspace: Workspace | None = None
        """None where all conversations share the operator's own folder."""
        self._slot = slot
        job = self._job = slot.job
        self._config = job.resources.config
        self._head = job.head
        self._settings = client_named(self._config, client)
        self._profile = self._settings.profile
        self._lasting = (
            lasting_root(self._config, job.head.id) if chat and not self._settings.workspace else None
        )
        self._notices: list[Notice] = []
        """For the user and the agent alike, with the next prompt."""
        self._moved_to: str | None = None
        self._chat = chat
        self._own_folder = pathlib.Path()
        self._attachments = AttachmentFolder(job.resources.store, job.key)
        self._disk = DiskUse(self._config, job.head.user_id)
        self._watching: list[asyncio.Task[None]] = []
        self._prompted = False
        self._killing: asyncio.Task[None] | None = None
        self._why_new = why_new or SESSION_STATES.get(job.head.session or "")
        self.starting = asyncio.create_task(self._start(files, may_restore))

    async def _start(self, files: dict[str, str], may_restore: bool) -> "NativeAgent":
        job, store = self._job, self._job.resources.store
        await self._slot.wait_for_room()
        await self._disk.admit()
        await import_off_the_loop("inlay.agents.native.driver")
        from inlay.agents.native.driver import NativeAgent

        def read(connection: Connection) -> tuple[sessions.Stored | None, bool]:
            found = sessions.to_restore(connection, job.key, chat=self._chat)
            seen_seq = found.seen_seq if found and self._chat else 0
            return found, not seen_seq or Path.shown(connection, self._head).holds(seen_seq)

        stored, on_branch = await store.read_with_retry(read, slow=True)
        start = partial(
            NativeAgent.start,
            self._config,
            self.client,
            files=files,
            lasting=self._lasting,
            furnish=self._furnish,
        )
        if not on_branch:
            self._why_new = OTHER_BRANCH
        elif stored:
            if not self._chat:
                note = partial(sessions.note_gone, why="restored")
                await until_storage_answers(partial(store.change, stored.origin, note))
            try:
                records = await self._unpack(stored, may_restore)
                self.agent = await start(records=records)
                self._note_move(records)
                self.seen_seq = stored.seen_seq if self._chat else 0
            except TurnFailure as failure:
                if not self._chat:
                    raise
                self._why_new = failure.detail
        elif job.head.session == "retained":
            self._why_new = (
                "The agent's retained session belongs to the program that began this conversation."
            )
        self.agent = self.agent or await start()
        self._watching = [asyncio.create_task(self._watch_disk(self.agent))]
        # Only now, so that a chat keeps its session while its client cannot start at all.
        if stored:
            await job.change(sessions.use_up)
        return self.agent

    async def _watch_disk(self, agent: "NativeAgent") -> None:
        failure = await self._disk.wait_for_excess()
        agent.failure = agent.failure or failure
        await agent.halt()

    async def _unpack(self, stored: sessions.Stored, may_restore: bool) -> Records:
        if not may_restore:
            raise TurnFailure("restore_failed", SESSION_STATES["not-granted"])
        if self._chat and stored.expires_at <= time.time():
            raise TurnFailure("restore_failed", SESSION_STATES["expired"])
        if (stored.client, stored.profile) != (self.client, self._profile):
            raise TurnFailure("restore_failed", "The agent's session was made with another client.")
        records = await asyncio.to_thread(Records.unpack, stored.records, stored.checksum)
        if self._has_moved(records) and not profile_of(self._settings).follows_workspace:
            raise TurnFailure("restore_failed", "The agent's session belongs to another folder.")
        return records

    def _has_moved(self, records: Records) -> bool:
        return self._lasting is not None and records.workspace != str(self._lasting / "workspace")

    def _note_move(self, records: Records) -> None:
        if self._lasting and self._has_moved(records):
            self._moved_to = f"Your workspace is now the folder {self._lasting / 'workspace'}."
            if records.workspace is None:
                self._moved_to += " Any files that you wrote earlier were not kept."

    async def _furnish(self, launch: Launch) -> None:
        self._disk.folders = {launch.scratch, self._lasting or launch.scratch}
        # A folder that all conversations share is no place for one user's files.
        self._own_folder = launch.scratch / "workspace" if self._settings.workspace else launch.workspace
        if self._settings.workspace or self.workspace:
            return
        workspace = Workspace(
            self._job.resources, self._head, self.client, launch.workspace.parent, launch.redactor
        )
        try:
            notice = notice_of(await workspace.open())
        except BaseException:
            workspace.close()
            raise
        self.workspace = workspace
        self._notices += [notice] if notice else []

    async def prompt(self, log: TurnLog, head: Head, message: Message, notice: Notice | None) -> "Turn":
        """`head` is the conversation as the turn began."""
        assert self.agent is not None
        if self.workspace:
            await self.workspace.begin_turn(head)
        notices, self._notices = [*self._notices, *([notice] if notice else [])], []
        for data, text in notices:
            log.append(data, text)
        attachments = message.files
        if message.seq > self.seen_seq + 1:
            missed = await self._job.resources.store.read_with_retry(
                lambda connection: missed_between(connection, head, self.seen_seq, message.seq), slow=True
            )
            attachments = {**missed.attachments, **message.files}
            if self.seen_seq == 0 and missed.has_answers:
                why = self._why_new or "The agent has no session of its own for this conversation."
                part = "the newest part of " if missed.shortened else ""
                text = f"{why} A new session goes on from {part}the stored transcript."
                log.append(NoticeData(code="session_not_restored"), text)
        if told := [*(text for _, text in notices), *filter(None, [self._moved_to])]:
            attachments, self._moved_to = {**attachments, NEWS_NAME: "\n\n".join(told)}, None
        if note := await self._attachments.bring_up_to_date(self._own_folder):
            attachments = {**attachments, NOTE_NAME: note}
        self._prompted = True
        return self.agent.prompt(
            message.text if message.text.strip() else "See the attachments.", attachments
        )

    def turn_ended(self, closing_seq: int) -> None:
        """A message that was stopped before it reached the agent goes along with the next one."""
        if self._prompted:
            self.seen_seq, self._prompted = closing_seq, False

    @property
    def failure(self) -> TurnFailure | None:
        """Why the process is beyond use, or never started."""
        if self.agent:
            return self.agent.failure
        error = self.starting.exception() if self.starting.done() else None
        return error if isinstance(error, TurnFailure) else None

    async def close(self) -> None:
        """End the process, giving it a moment to exit by itself."""
        if self.agent:
            await self.agent.close()

    async def close_and_pack(self) -> sessions.Stored:
        """Raises Unretainable."""
        try:
            agent = await self.starting
        except TurnFailure as failure:
            raise Unretainable("not-cleanly-closed", failure.detail) from None
        limits = self._config.settings.sessions
        records = await agent.close_with_records(limits.max_bytes)
        packed, checksum = await asyncio.to_thread(records.pack)
        hours = limits.chat_lifetime_hours if self._chat else limits.lifetime_hours
        return sessions.Stored(
            client=self.client,
            profile=self._profile,
            records=packed,
            checksum=checksum,
            size=records.size,
            origin=self._job.key,
            seen_seq=self.seen_seq,
            expires_at=time.time() + hours * HOUR_S,
        )

    async def wait_for_failure(self) -> None:
        await asyncio.wait([self.starting])
        if self.agent:
            await self.agent.wait_for_failure()

    async def halt(self) -> None:
        """End the process, so that its files stay as they are."""
        if self.agent:
            await self.agent.halt()

    async def kill(self) -> None:
        """Safe to call again, or to cancel, as a delete does to a job that is already ending."""
        self._killing = self._killing or asyncio.create_task(self._kill())
        await asyncio.shield(self._killing)

    async def _kill(self) -> None:
        await cancel_and_wait([self.starting])
        await cancel_and_wait(self._watching)
        try:
            if self.agent:
                await self.agent.kill()
            await self._disk.measure()
        finally:
            if self.workspace:
                self.workspace.close()
