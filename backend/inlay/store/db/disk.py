"""Room on the disk that holds a SQLite database.

Deleting is a write too, and so is opening the database. A file of nothing is therefore kept beside it, and
given up when the disk runs out. While room is short nothing new is taken, so what it freed stays free.
"""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

RESERVE_BYTES = 8 * 1024 * 1024
PLENTY_BYTES = 2**31
"""With this much free, one look a second does for all writes."""
DISK_FULL = "The server's disk is full. Delete conversations that you do not need, or tell the operator."


class Disk:
    def __init__(self, database_file: Path) -> None:
        self._folder = database_file.parent
        self._reserve = Path(f"{database_file}.reserve")
        self._size = min(RESERVE_BYTES, shutil.disk_usage(self._folder).total // 4)
        self._has_plenty_until = 0.0

    def _available(self) -> int:
        if time.monotonic() < self._has_plenty_until:
            return PLENTY_BYTES
        if (free := shutil.disk_usage(self._folder).free) > PLENTY_BYTES:
            self._has_plenty_until = time.monotonic() + 1
        try:
            return free + self._reserve.stat().st_size if free < 2 * self._size else free
        except FileNotFoundError:
            return free

    def is_short(self, reusable: int = 0) -> bool:
        """`reusable` is what deleting has freed inside the database, whose file does not shrink."""
        available = self._available()
        return available + reusable < 1.5 * self._size or available < self._size / 8

    def make_room(self) -> bool:
        """Give up the reserve if room is short, and say whether it is."""
        if short := self.is_short():
            self._reserve.unlink(missing_ok=True)
        return short

    def keep_reserve(self) -> None:
        """It blocks."""
        if self.make_room() or (self._reserve.exists() and self._reserve.stat().st_size == self._size):
            return
        with suppress(OSError), open(os.open(self._reserve, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            # Zeros would take no room on a file system that compresses.
            file.write(os.urandom(self._size))
