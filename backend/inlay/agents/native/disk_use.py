"""Bounding the disk that one user's agents take on this machine.

Linux gives an ordinary account no quota for a folder, so folders are measured while their agent lives. Each
keeps its last size, and its owner has a link to that. So a sum scans no idle folder, and omits removed ones.
"""

import asyncio
import os
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from inlay.agents.native.workspace.places import lasting_root
from inlay.config.limits import MIB
from inlay.config.settings import Config
from inlay.core.errors import TurnFailure
from inlay.offload.threads import in_own_thread

EVERY_S = 1
REST_FOR_EACH_SECOND = 10
LEAST_FREE_BYTES = 512 * MIB


class DiskUse:
    def __init__(self, config: Config, user_id: int) -> None:
        self.folders: set[Path] = set()
        """Those of this agent. In a sandbox it can write only their subfolders."""
        self._config = config
        self._links = lasting_root(config) / "sizes" / str(user_id)
        self._at_start = 0

    async def admit(self) -> None:
        self._at_start = await self.measure()
        if failure := self._past_the_limit(self._at_start):
            raise failure

    async def wait_for_excess(self) -> TurnFailure:
        rest_s = EVERY_S
        while True:
            await asyncio.sleep(rest_s)
            began, used = time.monotonic(), await self.measure()
            if failure := self._past_the_limit(used) or self._filling_the_disk(used):
                return failure
            rest_s = max(EVERY_S, (time.monotonic() - began) * REST_FOR_EACH_SECOND)

    def _past_the_limit(self, used: int) -> TurnFailure | None:
        limit = self._config.settings.limits.workspace_bytes_per_user
        # An agent that starts past the limit has a little room, so that it can be told to delete files.
        if used <= max(limit, min(self._at_start + limit // 10, 2 * limit)):
            return None
        remedy = "Have an agent delete files, or delete" if used < 2 * limit else "Delete"
        return TurnFailure(
            "limit_reached",
            f"Your coding agents' folders take {used / MIB:,.5g} MiB, and may take {limit / MIB:,.5g} MiB "
            f"(limits.workspace_bytes_per_user). {remedy} chats that you do not need.",
        )

    def _filling_the_disk(self, used: int) -> TurnFailure | None:
        if used > self._at_start + MIB and any(map(_is_nearly_full, self.folders)):
            detail = "The server's disk is nearly full, so the agent was ended. Tell the operator."
            return TurnFailure("storage_unavailable", detail)
        return None

    async def measure(self) -> int:
        """Note the sizes of this agent's folders, and give the sum of all its user's."""
        return await in_own_thread(self._measure)

    def _measure(self) -> int:
        sizes: dict[str, int] = {}
        for folder in list(self.folders):
            # Its status says nothing: it is 1 whenever a file goes during the scan.
            said = subprocess.run(["du", "-sk", folder], capture_output=True).stdout.split()
            sizes[folder.name] = int(said[0]) * 1024 if said else 0
            with suppress(OSError):
                (folder / "size").write_text(str(sizes[folder.name]))
                self._links.mkdir(parents=True, exist_ok=True)
                target = os.path.relpath(folder.resolve() / "size", self._links.resolve())
                (self._links / folder.name).symlink_to(target)
        for link in self._links.glob("*"):
            try:
                sizes.setdefault(link.name, int(link.read_text() or 0))
            except FileNotFoundError:
                link.unlink(missing_ok=True)
        return sum(sizes.values())


def _is_nearly_full(folder: Path) -> bool:
    with suppress(FileNotFoundError):
        disk = shutil.disk_usage(folder)
        return disk.free < min(LEAST_FREE_BYTES, disk.total // 10)
    return False
