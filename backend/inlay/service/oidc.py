"""Signing in through an OpenID Connect provider: the authorization code flow, with PKCE."""

import logging
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from inlay.config.oidc import DISCOVERY_PATH, OidcSettings
from inlay.core.errors import Conflict, Forbidden, InlayError, NotFound, Unauthorized, Unavailable
from inlay.core.text import shorten
from inlay.core.user_names import name_key, name_like
from inlay.runtime.resources import Resources
from inlay.service import accounts, signin
from inlay.store import credentials, users
from inlay.store.catalog import Catalog
from inlay.store.log.conversation import Transaction
from inlay.store.users import User

logger = logging.getLogger(__name__)
TIMEOUT_S = 10
GOOGLE = "https://accounts.google.com"
_CHECK_CLIENT = "An operator should check the client's id and secret, and oidc.client_auth."
_REMEDIES = {
    "invalid_client": _CHECK_CLIENT,
    "unauthorized_client": _CHECK_CLIENT,
    "invalid_scope": "An operator should check oidc.scopes.",
    "mismatching_issuer": "An operator should check oidc.issuer.",
}


def _settings(resources: Resources) -> OidcSettings:
    if (settings := resources.config.settings.oidc) is None:
        raise NotFound("Single sign-on is not set up. An operator adds [oidc] to inlay.toml.")
    return settings


@contextmanager
def _provider(settings: OidcSettings) -> Iterator[Any]:
    from authlib.common.errors import AuthlibBaseError
    from authlib.integrations.starlette_client import OAuth

    secret = settings.client_secret_env and os.environ.get(settings.client_secret_env)
    if settings.client_secret_env and not secret:
        raise Unavailable(f"Single sign-on needs {settings.client_secret_env} in the server's environment.")
    scope = " ".join(dict.fromkeys(["openid", *settings.scopes]))
    try:
        yield OAuth().register(
            "provider",
            client_id=settings.client_id,
            client_secret=secret,
            server_metadata_url=settings.issuer.rstrip("/") + DISCOVERY_PATH,
            client_kwargs={
                "scope": scope,
                "code_challenge_method": "S256",
                "token_endpoint_auth_method": settings.client_auth if secret else "none",
                "timeout": TIMEOUT_S,
            },
        )
    except InlayError:
        raise
    except AuthlibBaseError as error:
        logger.warning("Single sign-on was refused", exc_info=error)
        if getattr(error.__cause__, "claim", None) == "iss":
            raise Unauthorized(
                "The identity provider's token names another issuer than its own description does. "
                "An operator should set oidc.issuer to the token's, such as that of your own tenant."
            ) from error
        raise _refused(error.error) from error
    except Exception as error:
        logger.error("The identity provider failed", exc_info=error)
        raise Unavailable(
            "The identity provider cannot be reached, or its answer is not OpenID Connect. "
            "Try again; if it lasts, an operator should check oidc.issuer."
        ) from error


def _refused(code: str | None) -> Unauthorized:
    remedy = _REMEDIES.get(code or "", "Try again.")
    return Unauthorized(
        f"The identity provider did not sign you in ({shorten(code or 'no code', 40)}). {remedy}"
    )


async def begin(resources: Resources, redirect_uri: str) -> tuple[str, dict[str, str]]:
    """Where to send the browser, and what it must bring back to prove that it is the same one."""
    with _provider(_settings(resources)) as provider:
        proof = await provider.create_authorization_url(redirect_uri)
    return proof["url"], {name: proof[name] for name in ("state", "nonce", "code_verifier")}


async def finish(
    resources: Resources, redirect_uri: str, proof: Mapping[str, str], answer: Mapping[str, str]
) -> str:
    """Check the provider's answer, and return the secret of a new session."""
    settings = _settings(resources)
    whole = all(proof.get(name) for name in ("state", "nonce", "code_verifier"))
    if not whole or not secrets.compare_digest(proof["state"].encode(), answer.get("state", "").encode()):
        raise Unauthorized("That sign-in took too long, or began in another browser or tab. Try again.")
    if "code" not in answer:
        raise _refused(answer.get("error"))
    with _provider(settings) as provider:
        token = await provider.fetch_access_token(
            redirect_uri, code=answer["code"], code_verifier=proof["code_verifier"]
        )
        claims = token["userinfo"] = await provider.parse_id_token(token, proof["nonce"])
        if claims is None:
            raise _refused("no id_token")
        wanted = {"email", "email_verified", *([settings.groups_claim] if settings.allowed_groups else [])}
        # A provider may keep these claims out of the ID token, for its UserInfo endpoint.
        if wanted - claims.keys() and "userinfo_endpoint" in provider.server_metadata:
            claims = _joined(claims, await provider.userinfo(token=token))
    try:
        _check_admitted(settings, claims)
    except Forbidden:
        await resources.store.write(lambda transaction: _sign_out(transaction, _subject(settings, claims)))
        raise
    return await resources.store.write(
        lambda transaction: signin.begin_session(
            transaction, _user_for(transaction, resources.catalog, settings, claims), "oidc"
        )
    )


def _joined(claims: Mapping[str, Any], userinfo: Mapping[str, Any]) -> dict[str, Any]:
    if userinfo.get("sub") != claims["sub"]:
        raise _refused("UserInfo is someone else's")
    joined = {**userinfo, **claims}
    if "email_verified" not in claims and "email" in userinfo:
        # UserInfo vouches only for the address that it names.
        joined["email"] = userinfo["email"]
    return joined


def _subject(settings: OidcSettings, claims: Mapping[str, Any]) -> str:
    """A user is known by issuer and subject, since an address can change or pass to someone else."""
    return f"{settings.issuer.rstrip('/')} {claims['sub']}"


def _sign_out(transaction: Transaction, subject: str) -> None:
    if user := users.with_subject(transaction.connection, subject):
        credentials.end_all_of(transaction, user.id, "session")


def _verified_email(claims: Mapping[str, Any]) -> str | None:
    return claims.get("email") if claims.get("email_verified") in (True, "true") else None


def _domain(settings: OidcSettings, claims: Mapping[str, Any]) -> str | None:
    if settings.issuer.rstrip("/") == GOOGLE:
        # A private Google account can have any address; only `hd` shows that an organisation manages it.
        return claims.get("hd")
    email = _verified_email(claims)
    return email and email.rpartition("@")[2].lower()


def _check_admitted(settings: OidcSettings, claims: Mapping[str, Any]) -> None:
    domain = _domain(settings, claims)
    groups = claims.get(settings.groups_claim) or []
    groups = groups if isinstance(groups, list) else [groups]
    if domain in settings.allowed_domains or any(group in settings.allowed_groups for group in groups):
        return
    if settings.allowed_groups and settings.groups_claim in claims.get("_claim_names", {}):
        raise Forbidden(
            "You are in more groups than the identity provider will list. An operator should have it "
            "send only the groups that are assigned to this application."
        )
    if settings.allowed_domains and not _verified_email(claims):
        raise Forbidden(
            "The identity provider gave no verified email address for you. Verify it there first."
        )
    raise Forbidden("Your account is not in a domain or group that may use this server. Ask an operator.")


def _user_for(
    transaction: Transaction, catalog: Catalog, settings: OidcSettings, claims: Mapping[str, Any]
) -> User:
    transaction.serialize()
    connection, subject = transaction.connection, _subject(settings, claims)
    if known := users.with_subject(connection, subject):
        return known
    # Some providers call any address verified, so it counts only in a domain that the operator has listed.
    is_listed = _domain(settings, claims) in (*settings.allowed_domains, *settings.trusted_domains)
    email = _verified_email(claims) if is_listed else None
    # People may choose their own user name at the provider, so it must never pass for an address.
    chosen = (_verified_email(claims) or claims.get("preferred_username") or claims["sub"]).replace("@", " ")
    name = email.lower() if email else name_like(chosen)
    user = users.named(connection, name)
    if user is None:
        if not email and name_key(name) in catalog.granted_names(connection):
            raise Conflict(
                f"An agent's grant names {name}, and only a trusted email address can claim such a name. "
                "Ask an operator to take it out of the grant until you have signed in."
            )
        user = accounts.insert_user(transaction, name, operator=False)
    elif user.oidc_subject is not None or not email or "@" not in email or user.name.lower() != name:
        # Only a trusted address proves that the account which an operator prepared is meant for this person.
        raise Conflict(f"The name {name} belongs to another account on this server. Ask an operator.")
    users.change(transaction, user.id, oidc_subject=subject)
    return user._replace(oidc_subject=subject)
