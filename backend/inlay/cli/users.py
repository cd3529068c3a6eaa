"""`inlay user` and `inlay token`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from inlay.cli.running import as_operator

if TYPE_CHECKING:
    from inlay.runtime.resources import Resources
    from inlay.service.access import Caller

commands = typer.Typer()
user = typer.Typer(help="Manage users.", no_args_is_help=True)
token = typer.Typer(help="Manage API tokens.", no_args_is_help=True)
commands.add_typer(user, name="user")
commands.add_typer(token, name="token")


@user.command("add")
def add_user(name: str, operator: Annotated[bool, typer.Option("--operator")] = False) -> None:
    """Add a user."""
    from inlay.service import accounts

    as_operator(lambda resources, caller: accounts.add_user(resources, caller, name, operator=operator))


@user.command()
def link(name: str) -> None:
    """Print a one-time sign-in link."""
    from inlay.service import accounts, installation

    async def create(resources: Resources, caller: Caller) -> str:
        return await accounts.create_link(resources, caller, name, await installation.public_url(resources))

    print(as_operator(create))


@token.command("create")
def create_token(name: str) -> None:
    """Print a new API token for a user."""
    from inlay.service import accounts

    print(as_operator(lambda resources, caller: accounts.create_token(resources, caller, name)))
