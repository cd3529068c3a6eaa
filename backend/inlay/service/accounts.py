"""Users, API tokens and sign-in links."""

import re

from sqlalchemy import Connection, delete, insert, select

from inlay.core.errors import Conflict, Invalid, NotFound, Unauthorized
from inlay.runtime.resources import Resources
from inlay.service import access
from inlay.service.access import Caller
from inlay.store.log import Transaction
from inlay.store.tables import credentials, users

LINK_LASTS_S = 24 * 3600
SESSION_LASTS_S = 30 * 24 * 3600
_USER_NAME = re.compile(r"\w[\w.@+-]{0,127}")


def user_named(connection: Connection, name: str) -> Caller:
    """The user, to act as: the command line imports and exports on a user's behalf."""
    found = (
        _USER_NAME.fullmatch(name) and connection.execute(select(users).where(users.c.name == name)).first()
    )
    if not found:
        raise NotFound(f"There is no user {name!r}. Add one with `inlay user add`.", code="unknown_user")
    return Caller(found.id, found.name, found.operator)


def insert_user(transaction: Transaction, name: str, *, operator: bool) -> None:
    if not _USER_NAME.fullmatch(name):
        raise Invalid(
            "A user name has up to 128 letters, digits and _ . @ + -, and begins with a letter or digit."
        )
    transaction.serialize()
    if transaction.connection.scalar(select(users.c.id).where(users.c.name == name)):
        raise Conflict(f"There is a user {name} already.", code="user_exists")
    transaction.connection.execute(
        insert(users).values(name=name, operator=operator, disabled=False, created_at=transaction.now)
    )


async def add_user(resources: Resources, caller: Caller, name: str, *, operator: bool) -> None:
    caller.require_operator()

    def add(transaction: Transaction) -> None:
        insert_user(transaction, name, operator=operator)
        access.record_act(transaction, caller, "add_user", name, operator=operator)

    await resources.store.write(add)


async def create_token(resources: Resources, caller: Caller, name: str) -> str:
    caller.require_operator()
    return await resources.store.write(
        lambda transaction: access.issue(
            transaction, user_named(transaction.connection, name).user_id, "token"
        )[1]
    )


async def create_link(resources: Resources, caller: Caller, name: str, base_url: str) -> str:
    caller.require_operator()

    def create(transaction: Transaction) -> str:
        user = user_named(transaction.connection, name)
        return access.issue(transaction, user.user_id, "link", lasts_s=LINK_LASTS_S)[1]

    return f"{base_url}/signin/link?token={await resources.store.write(create)}"


async def redeem_link(resources: Resources, secret: str) -> str:
    """Use up a sign-in link, and return the secret of a new session."""

    def redeem(transaction: Transaction) -> str:
        connection = transaction.connection
        where = {"hash": access.hash_secret(secret), "kind": "link", "now": transaction.now}
        found = connection.execute(access.BY_SECRET, where).first()
        if (
            not found
            or not connection.execute(delete(credentials).where(credentials.c.id == found[3])).rowcount
        ):
            raise Unauthorized(
                "This sign-in link is used or has expired. Get a new one with `inlay user link`."
            )
        return access.issue(transaction, found[0], "session", lasts_s=SESSION_LASTS_S)[1]

    return await resources.store.write(redeem)
