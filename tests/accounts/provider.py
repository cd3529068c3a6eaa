"""Runs oidc-provider-mock, a real OpenID Connect provider built on Authlib's server."""

from importlib.metadata import version

import flask
from authlib.oauth2.rfc6749 import OAuth2Request
from oidc_provider_mock import _app, _storage
from oidc_provider_mock.__main__ import run
from oidc_provider_mock._app import OpenIDCode


def restore_names_that_authlib_dropped():
    """The last release of the provider for Python 3.11 was written for an older Authlib."""
    OAuth2Request.redirect_uri = property(lambda request: request.payload.redirect_uri)
    OAuth2Request.data = property(lambda request: request.payload.data)
    OpenIDCode.resolve_client_private_key = lambda self, client: self.get_jwt_config(None)["key"]
    OpenIDCode.get_client_claims = lambda self, client: {"iss": self.get_jwt_config(None)["iss"]}


def keep_some_claims_for_userinfo():
    """A user's `only_at_userinfo` holds claims that stay out of the ID token, as Okta keeps some."""
    claims_for = _app._user_claims_for_scope

    def split(user, scope):
        claims = dict(claims_for(user, scope))
        late = claims.pop("only_at_userinfo", {})
        return claims | late if flask.request.path == "/userinfo" else claims

    _app._user_claims_for_scope = split


def take_one_clients_secret_only_in_the_body():
    _storage.Client.check_endpoint_auth_method = lambda self, method, endpoint: (
        method == ("client_secret_post" if self.id == "posting" else "client_secret_basic")
    )


def let_users_have_their_own_issuer():
    """A user's `iss` goes into the ID token, as a tenant's does behind an address that many tenants share."""
    usual = OpenIDCode.get_compatible_claims

    def claims(self, request):
        return usual(self, request) | {
            name: own for name, own in request.user.claims.items() if name == "iss"
        }

    OpenIDCode.get_compatible_claims = claims


if __name__ == "__main__":
    take_one_clients_secret_only_in_the_body()
    let_users_have_their_own_issuer()
    keep_some_claims_for_userinfo()
    if version("oidc-provider-mock").startswith("0.3."):
        restore_names_that_authlib_dropped()
    run()
