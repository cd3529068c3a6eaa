"""The `inlay` command. Its modules import the backend only inside commands, so that `--help` is quick."""

import importlib
import pkgutil
import sys

import typer

from inlay import cli


def create_app() -> typer.Typer:
    app = typer.Typer(
        help="Durable conversations with AI agents. Data and inlay.toml live in INLAY_HOME.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for module in pkgutil.iter_modules(cli.__path__):
        commands = getattr(importlib.import_module(f"{cli.__name__}.{module.name}"), "commands", None)
        if commands is not None:
            app.add_typer(commands)
    return app


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
    try:
        create_app()()
    except Exception as error:
        from inlay.core.errors import InlayError

        if not isinstance(error, InlayError):
            raise
        sys.exit(f"Error: {error.detail}")
