"""`inlay backup` and `inlay restore`."""

from pathlib import Path

import typer

commands = typer.Typer()


@commands.command()
def backup(file: Path) -> None:
    """Write the database, inlay.toml and the tools to one zip file. The server may be running."""
    from rich.filesize import decimal

    from inlay.config.settings import Config
    from inlay.service import backups

    backups.back_up(Config(), file)
    print(f"Wrote {file} ({decimal(file.stat().st_size)}). It holds everyone's conversations.")


@commands.command()
def restore(file: Path) -> None:
    """Put a backup in INLAY_HOME. Stop the server first. What it replaces is kept beside it."""
    from inlay.config.settings import Config
    from inlay.service import backups

    print(*backups.restore(Config(), file), sep="\n")
