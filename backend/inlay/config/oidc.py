"""The `[oidc]` table."""

from inlay.config.section import Section


class OidcSettings(Section):
    issuer: str
    client_id: str
