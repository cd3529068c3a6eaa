"""The `[oidc]` table."""

from ipaddress import ip_address
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, HttpUrl, model_validator

from inlay.config.section import Section

DISCOVERY_PATH = "/.well-known/openid-configuration"


def _issuer(url: str) -> str:
    parsed = HttpUrl(url)
    if parsed.scheme != "https" and not _is_loopback(parsed.host or ""):
        raise ValueError("must begin with https://, unless the provider is on this machine")
    return url.removesuffix(DISCOVERY_PATH)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _domain(name: str) -> str:
    domain = name.strip().removeprefix("@").lower()
    if not domain or set(domain) & set("@*/, "):
        raise ValueError("give one exact domain an entry, such as example.org")
    return domain


class OidcSettings(Section):
    issuer: Annotated[str, AfterValidator(_issuer)]
    client_id: str
    client_secret_env: str | None = None
    """The variable that holds the client's secret. A public client has none."""
    client_auth: Literal["client_secret_basic", "client_secret_post"] = "client_secret_basic"
    title: str = "single sign-on"
    scopes: list[str] = ["email", "profile"]
    allowed_domains: list[Annotated[str, AfterValidator(_domain)]] = []
    trusted_domains: list[Annotated[str, AfterValidator(_domain)]] = []
    """Besides the allowed ones, where the provider's word that an address is verified is believed."""
    allowed_groups: list[str] = []
    groups_claim: str = "groups"

    @model_validator(mode="after")
    def _admits_only_some(self) -> Self:
        if not (self.allowed_domains or self.allowed_groups):
            raise ValueError(
                "list allowed_domains or allowed_groups, or anyone with an account could sign in"
            )
        return self
