"""`inlay new`: a folder to start an agent from."""

import re
import shlex
import sys
from pathlib import Path

import typer

from inlay.cli.templates import render

commands = typer.Typer()
# Shorter than an id may be, because the tool's name is made from it.
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,47}")


@commands.command()
def new(name: str) -> None:
    """Write a folder with a runnable agent, a tool and a program that calls it."""
    from inlay.core.errors import Invalid

    if not NAME.fullmatch(name):
        raise Invalid("Give a name that starts with a letter and has at most 48 letters, digits, - and _.")
    folder, prefix = Path(name), name.replace("-", "_")
    values = {"name": name, "title": prefix.replace("_", " ").capitalize(), "tool": f"{prefix}_today"}
    files = {f"{name}.yaml": "agent.yaml", f"tools/{prefix}_tools.py": "tools.py", "chat.py": "caller.py"}
    try:
        folder.mkdir()
        (folder / "tools").mkdir()
        for path, template in files.items():
            (folder / path).write_text(render(template, **values), encoding="utf-8")
            print(f"Wrote {folder / path}")
    except FileExistsError:
        raise Invalid(f"{folder} exists already; choose another name, or move it away.") from None
    except OSError as error:
        raise Invalid(f"Cannot write {error.filename}: {error.strerror}.") from None
    # In full, since scripts/serve installs into an environment that is not on PATH.
    python = shlex.quote(sys.executable)
    print(
        "\nPublish it, and call it while the server runs (set INLAY_URL if its port is not 8000):\n"
        f"  {python} -m inlay publish {folder / name}.yaml\n"
        f"  INLAY_TOKEN=$({python} -m inlay token create admin) {python} {folder / 'chat.py'}"
    )
