"""`inlay user` and `inlay token`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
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


def _print_table(*lines: Sequence[str]) -> None:
    """One line a row however narrow the terminal, so that grep and cut work."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


@user.command("add")
def add_user(
    name: str, operator: Annotated[bool, typer.Option("--operator", help="Let them run the server.")] = False
) -> None:
    """Add a user. They sign in with a link, or a password that you set."""
    from inlay.service import accounts

    as_operator(lambda resources, caller: accounts.add_user(resources, caller, name, operator=operator))


@user.command()
def link(name: str) -> None:
    """Print a one-time sign-in link."""
    from inlay.service import accounts, installation

    async def create(resources: Resources, caller: Caller) -> str:
        return await accounts.create_link(resources, caller, name, await installation.public_url(resources))

    print(as_operator(create))


@user.command()
def passwd(name: str) -> None:
    """Set a password, asked for or piped in, and sign the user out of every browser."""
    from inlay.service import signin

    if sys.stdin.isatty():
        password = typer.prompt("New password", hide_input=True, confirmation_prompt=True)
    else:
        sys.stdin.reconfigure(encoding="utf-8-sig")  # pyright: ignore[reportAttributeAccessIssue]
        password = sys.stdin.readline().rstrip("\r\n")
    as_operator(lambda resources, caller: signin.set_password(resources, caller, name, password))


@user.command("list")
def list_users() -> None:
    """List the users."""
    from inlay.service import accounts

    lines = [
        (
            each.name,
            "operator" if each.operator else "member",
            "disabled" if each.disabled else "enabled",
            ",".join(["password"] * each.has_password + ["oidc"] * each.single_sign_on) or "link",
        )
        for each in as_operator(accounts.list_users).items
    ]
    _print_table(("NAME", "ROLE", "STATE", "SIGN-IN"), *lines)


@user.command()
def disable(name: str) -> None:
    """Sign a user out everywhere, stop their turns and suspend their tokens. Their conversations stay."""
    from inlay.service import accounts

    as_operator(lambda resources, caller: accounts.change_user(resources, caller, name, disabled=True))


@user.command()
def enable(name: str) -> None:
    """Let a disabled user in again."""
    from inlay.service import accounts

    as_operator(lambda resources, caller: accounts.change_user(resources, caller, name, disabled=False))


@token.command("create")
def create_token(
    name: str,
    label: Annotated[str, typer.Option(help="What the token is for.")] = "",
    days: Annotated[int | None, typer.Option(min=1, help="Let it expire after this long.")] = None,
) -> None:
    """Print a new API token for a user."""
    from inlay.service import accounts

    print(as_operator(lambda resources, caller: accounts.create_token(resources, caller, name, label, days)))


@token.command("list")
def list_tokens(name: Annotated[str | None, typer.Argument()] = None) -> None:
    """List everyone's tokens, or one user's."""
    from inlay.service import accounts

    lines = [
        (
            each.id,
            each.user,
            f"{each.created_at:%Y-%m-%d}",
            f"{each.expires_at:%Y-%m-%d}" if each.expires_at else "never",
            each.label,
        )
        for each in as_operator(lambda resources, caller: accounts.list_tokens(resources, caller, name)).items
    ]
    _print_table(("ID", "USER", "CREATED", "EXPIRES", "LABEL"), *lines)


@token.command()
def revoke(id_or_token: str) -> None:
    """Revoke a token, named by its id in the list or by the token itself."""
    from inlay.service import accounts

    as_operator(lambda resources, caller: accounts.revoke_token(resources, caller, id_or_token.strip()))
