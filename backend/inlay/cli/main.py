"""The `inlay` command. Its modules import the backend only inside commands, so that `--help` is quick."""

import importlib
import sys

import typer

from inlay.cli import startup

COMMAND_MODULES = (
    "agents",
    "backup",
    "codegen",
    "doctor",
    "knowledge",
    "move",
    "new",
    "replay",
    "serve",
    "transfer",
    "users",
    "worker",
)


def create_app() -> typer.Typer:
    app = typer.Typer(
        help="Durable conversations with AI agents. Data and inlay.toml live in INLAY_HOME.",
        callback=startup.defer_models,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in COMMAND_MODULES:
        app.add_typer(importlib.import_module(f"inlay.cli.{name}").commands)
    return app


def main() -> None:
    startup.begin()
    sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
    try:
        create_app()()
    except Exception as error:
        from inlay.core.errors import InlayError

        if not isinstance(error, InlayError):
            raise
        sys.exit(f"Error: {error.detail}")
