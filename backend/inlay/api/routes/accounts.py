"""One's own account and tokens, and the operator's management of users."""

from fastapi import APIRouter, Response

from inlay.api.parameters import Called
from inlay.core import requests
from inlay.core.accounts import Account, AccountList, NewToken, SignInLink, TokenList
from inlay.core.text import Text
from inlay.service import accounts, installation, signin

router = APIRouter(prefix="/api", tags=["accounts"])


class PasswordChange(requests.Request):
    current: Text = ""
    new: Text


class TokenWanted(requests.Request):
    label: Text = ""
    days: int | None = None


class UserWanted(requests.Request):
    name: Text
    operator: bool = False


class UserChange(requests.Request):
    disabled: bool | None = None
    operator: bool | None = None


@router.get("/account")
async def describe_own_account(called: Called) -> Account:
    return await accounts.own_account(called.resources, called.caller)


@router.put("/account/password", status_code=204, response_class=Response)
async def change_own_password(called: Called, body: PasswordChange) -> None:
    """Needs a browser's session, and signs the user out of every other browser."""
    await signin.change_own_password(called.resources, called.caller, body.current, body.new)


@router.get("/account/tokens")
async def list_own_tokens(called: Called) -> TokenList:
    return await accounts.list_tokens(called.resources, called.caller, called.caller.name)


@router.post("/account/tokens", status_code=201)
async def create_own_token(called: Called, body: TokenWanted) -> NewToken:
    """Needs a browser's session."""
    return await accounts.create_own_token(called.resources, called.caller, body.label, body.days)


@router.delete("/account/tokens/{token_id}", status_code=204, response_class=Response)
async def revoke_token(called: Called, token_id: str) -> None:
    """An operator may revoke anyone's."""
    await accounts.revoke_token(called.resources, called.caller, token_id)


@router.get("/operator/users")
async def list_users(called: Called) -> AccountList:
    return await accounts.list_users(called.resources, called.caller)


@router.post("/operator/users", status_code=201)
async def add_user(called: Called, body: UserWanted) -> Account:
    return await accounts.add_user(called.resources, called.caller, body.name.strip(), operator=body.operator)


@router.patch("/operator/users/{name}")
async def change_user(called: Called, name: str, body: UserChange) -> Account:
    return await accounts.change_user(called.resources, called.caller, name, **body.model_dump())


@router.post("/operator/users/{name}/link", status_code=201)
async def create_sign_in_link(called: Called, name: str) -> SignInLink:
    base_url = await installation.public_url(called.resources)
    return SignInLink(url=await accounts.create_link(called.resources, called.caller, name, base_url))
