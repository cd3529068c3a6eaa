"""What the peers share: an environment of their own, and a server process that runs in it."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
from abc import abstractmethod
from contextlib import suppress
from pathlib import Path

import aiohttp

from benchmarks.paced_model import PacedModel
from benchmarks.peers.driving import say
from benchmarks.peers.product import Fault, Product, fetch

APPS = Path(__file__).parents[1] / "apps"
ENVIRONMENTS = Path(__file__).parents[3] / ".cache" / "peers"
HOST = "127.0.0.1"


def _uv(*arguments: str | Path) -> None:
    uv = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
    if not uv:
        sys.exit("The peers are installed with uv. Run `pip install uv`, then this again.")
    if subprocess.run([uv, "--quiet", *arguments]).returncode:
        sys.exit("Installing a peer failed; the lines above say why.")


class Peer(Product):
    package: str
    requirements: tuple[str, ...]
    left_out: tuple[str, ...] = ()
    health_path: str

    def __init__(self, home: Path, model: PacedModel, http: aiohttp.ClientSession) -> None:
        super().__init__(home, model, http)
        with socket.create_server((HOST, 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"http://{HOST}:{self.port}"
        self._process: subprocess.Popen[bytes] | None = None

    @classmethod
    def install(cls) -> None:
        folder = ENVIRONMENTS / cls.package
        stamp, wanted = folder / "installed", repr((sys.version, cls.requirements, cls.left_out))
        if stamp.exists() and stamp.read_text() == wanted:
            return
        say(f"Installing {cls.requirements[0]} into {folder}")
        _uv("venv", "--clear", "--python", sys.executable, folder)
        (excludes := folder / "left-out.txt").write_text("\n".join(cls.left_out))
        _uv("pip", "install", "--python", folder, "--excludes", excludes, *cls.requirements)
        stamp.write_text(wanted)

    @abstractmethod
    def command(self) -> list[str | Path]:
        """A program of its environment and the arguments, but for host and port."""

    @abstractmethod
    def settings(self) -> dict[str, str]: ...

    async def start(self) -> None:
        program, *arguments = self.command()
        programs, log = ENVIRONMENTS / self.package / "bin", self.home / "server.log"
        # Nothing is inherited, so no key, proxy or tracing setting of the user's reaches a peer.
        environment = {
            "PATH": f"{programs}{os.pathsep}{os.defpath}",
            "HOME": str(self.home),
            "DO_NOT_TRACK": "true",
            "OPENAI_BASE_URL": self.model.url,
            "OPENAI_API_KEY": "unused",
            **self.settings(),
        }
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [programs / program, *arguments, "--host", HOST, "--port", str(self.port)],
                cwd=self.home,
                env=environment,
                stdout=output,
                stderr=output,
            )
        self.pid = self._process.pid
        while self._process.poll() is None:
            with suppress(aiohttp.ClientConnectionError):
                return await self.greet(self.http)
            await asyncio.sleep(0.05)
        raise Fault(f"{self.title} did not start:\n{log.read_text()}")

    async def greet(self, http: aiohttp.ClientSession) -> None:
        """Leave a connection open in the session."""
        await fetch(http, "GET", self.url + self.health_path)

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
