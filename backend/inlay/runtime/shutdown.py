import asyncio
import signal


class Shutdown:
    """The first SIGINT or SIGTERM asks the process to stop; a second tells it not to wait for turns."""

    def __init__(self) -> None:
        self.asked = asyncio.Event()
        self.hurried = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)

    def _on_signal(self) -> None:
        (self.hurried if self.asked.is_set() else self.asked).set()
