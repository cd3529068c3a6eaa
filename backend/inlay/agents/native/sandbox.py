"""The bubblewrap command line that shows an agent the system's programs and its own folders only."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from inlay.core.errors import TurnFailure

SYSTEM = [
    *(f"/{name}" for name in ["usr", "bin", "sbin", "lib", "lib32", "lib64"]),
    *(
        f"/etc/{name}"
        for name in ["alternatives", "ld.so.cache", "localtime", "passwd", "group", "os-release"]
    ),
    *(f"/etc/{name}" for name in ["hosts", "resolv.conf", "nsswitch.conf", "ssl/certs", "ssl/cert.pem"]),
    *(f"/etc/{name}" for name in ["ca-certificates", "pki/ca-trust", "pki/tls/certs"]),
]


def installation_of(executable: Path) -> Path:
    """What must be visible for a program to run: the whole `node_modules` that it is in, or just itself."""
    return next((each for each in reversed(executable.parents) if each.name == "node_modules"), executable)


def sandboxed(
    command: list[str], *, cwd: Path, readable: list[Path], writable: list[Path], hidden: Iterable[Path]
) -> list[str]:
    """Wrap a command. Whatever is `hidden` stays so even inside a folder that is shown."""
    bwrap = shutil.which("bwrap")
    if bwrap is None:
        raise TurnFailure(
            "sandbox_unavailable", "This client has sandbox = true, but bwrap is missing. Install bubblewrap."
        )
    mounts = [("--ro-bind", Path(path)) for path in SYSTEM if Path(path).exists()]
    mounts += [("--ro-bind", path) for path in readable] + [("--bind", path) for path in writable]
    steps = [(path, [option, str(path), str(path)]) for option, path in mounts]
    for secret in {path.resolve() for path in hidden if path.exists()} - {cwd}:
        for _, shown in mounts:
            if secret.is_relative_to(shown.resolve()):
                place = shown / secret.relative_to(shown.resolve())
                cover = ["--tmpfs"] if secret.is_dir() else ["--ro-bind", "/dev/null"]
                steps.append((place, [*cover, str(place)]))
    # A later mount covers an earlier one, so outer folders go first.
    steps.sort(key=lambda step: len(step[0].parts))
    return [
        bwrap,
        *("--unshare-all", "--share-net", "--die-with-parent", "--cap-drop", "ALL"),
        *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
        *(word for _, words in steps for word in words),
        *("--chdir", str(cwd), "--", *command),
    ]
