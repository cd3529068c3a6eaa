"""Against a real OpenID Connect provider, in a process of its own."""

import re
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import pytest
from pydantic import ValidationError
from sqlalchemy import update

from inlay.config.oidc import OidcSettings
from inlay.store.tables.accounts import credentials, users
from tests.accounts.browsing import PASSWORD, alert
from tests.operator.turns import execute, publish_chat
from tests.support.person import Person
from tests.support.server import Server, unique


@pytest.fixture(scope="module")
def provider():
    command = [sys.executable, Path(__file__).with_name("provider.py"), "--port=0", "--require-nonce=true"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            url = next(
                found[0] for line in process.stdout if (found := re.search(r"http://[\d.]+:\d+", line))
            )
            threading.Thread(target=process.stdout.read, daemon=True).start()  # A full pipe would stop it.
            yield url
        finally:
            process.kill()


def settings(issuer):
    return f"""
        [oidc]
        issuer = "{issuer}"
        client_id = "inlay"
        client_secret_env = "OIDC_SECRET"
        title = "Example ID"
        allowed_domains = ["Example.org"]
        allowed_groups = ["contractors"]
        trusted_domains = ["example.com"]
    """


@pytest.fixture(scope="module")
def server(provider, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("home"), settings(provider), env={"OIDC_SECRET": "hush"}) as running:
        yield running


@pytest.fixture
def approve(provider):
    """Sign in at the provider, and return the address that it sends the browser back to."""

    def approve(browser, subject=None, **claims):
        subject = subject or unique("subject")
        httpx.put(f"{provider}/users/{subject}", json=claims, trust_env=False).raise_for_status()
        at_provider = browser.get("/signin/oidc?next=/c/abc").headers["location"]
        assert "code_challenge_method=S256" in at_provider
        return browser.post(at_provider, data={"sub": subject}).headers["location"]

    return approve


def test_a_listed_domain_signs_in_as_a_member_and_keeps_its_account(new_browser, approve):
    browser = new_browser()
    assert "Continue with Example ID" in browser.get("/signin").text

    back = browser.get(approve(browser, "first", email="Member@example.org", email_verified=True))
    assert back.headers["location"] == "/c/abc"
    assert browser.get("/api/me").json() == {"name": "member@example.org", "operator": False}
    assert browser.put("/api/account/password", json={"new": PASSWORD}).status_code == 403

    later = new_browser()
    later.get(approve(later, "first", email="renamed@example.org", email_verified=True))
    assert later.name == "member@example.org"


def test_a_listed_group_signs_in_from_any_domain(new_browser, approve):
    browser = new_browser()
    browser.get(approve(browser, email="other@example.net", email_verified=True, groups=["a", "contractors"]))
    assert browser.name == "other-example.net"


def test_a_name_at_the_provider_that_is_not_valid_here_is_adapted(new_browser, approve):
    browser = new_browser()
    browser.get(approve(browser, preferred_username="idp|two words", groups=["contractors"]))
    assert browser.name == "idp-two-words"


@pytest.mark.parametrize(
    "claims",
    [
        {"email": "other@example.net", "email_verified": True, "groups": ["visitors"]},
        {"email": "other@example.org.example.net", "email_verified": True},
        {"email": "other@notexample.org", "email_verified": True, "groups": "subcontractors"},
        {"email": "other@example.org", "email_verified": False},
        {"email": "other@example.org"},
    ],
)
def test_nobody_else_is_admitted(new_browser, approve, claims):
    browser = new_browser()
    assert browser.get(approve(browser, **claims)).status_code == 403
    assert browser.name is None


async def test_only_a_verified_address_takes_up_a_prepared_account(operator, new_browser, approve):
    name, browser = "operator@example.org", new_browser()
    await operator.ok("POST", "/api/operator/users", {"name": name, "operator": True})

    refused = browser.get(approve(browser, preferred_username="admin", groups=["contractors"]))
    assert "belongs to another account" in alert(refused)
    browser.get(approve(browser, preferred_username=name, groups=["contractors"]))
    assert browser.get("/api/me").json() == {"name": "operator-example.org", "operator": False}
    browser.get(approve(browser, "rightful", email=name, email_verified=True))
    assert browser.get("/api/me").json() == {"name": name, "operator": True}
    assert browser.get(approve(browser, "successor", email=name, email_verified=True)).status_code == 409

    await operator.ok("PATCH", f"/api/operator/users/{name}", {"disabled": True})
    assert "disabled" in alert(browser.get(approve(browser, "rightful", email=name, email_verified=True)))


async def test_an_address_is_believed_only_in_a_listed_domain(server, operator, new_browser, approve):
    doubted, believed = "boss@example.net", "boss@example.com"
    for name in (doubted, believed):
        await operator.ok("POST", "/api/operator/users", {"name": name, "operator": True})
    agent, browser = publish_chat(server, grant={"users": ["pay@example.net"]}), new_browser()

    assert browser.get(approve(browser, email=believed, email_verified=True)).status_code == 403
    browser.get(approve(browser, email=doubted, email_verified=True, groups=["contractors"]))
    assert browser.get("/api/me").json() == {"name": "boss-example.net", "operator": False}
    browser.get(approve(browser, email="pay@example.net", email_verified=True, groups=["contractors"]))
    assert browser.get(f"/api/agents/{agent}").status_code == 403
    browser.get(approve(browser, email=believed, email_verified=True, groups=["contractors"]))
    assert browser.get("/api/me").json() == {"name": believed, "operator": True}


def test_a_name_in_a_grant_is_not_taken_by_whoever_claims_it(server, new_browser, approve):
    agent, browser = publish_chat(server, grant={"users": ["Payroll", "payroll@example.org"]}), new_browser()

    refused = browser.get(approve(browser, preferred_username="payroll", groups=["contractors"]))
    assert ("grant" in alert(refused), browser.name) == (True, None)
    browser.get(approve(browser, preferred_username="payroll@example.org", groups=["contractors"]))
    assert browser.get(f"/api/agents/{agent}").status_code == 403
    browser.get(approve(browser, email="payroll@example.org", email_verified=True))
    assert browser.get(f"/api/agents/{agent}").status_code == 200


def test_the_providers_answer_works_once_and_only_in_the_browser_that_asked(new_browser, approve):
    asker, bystander, copy = new_browser(), new_browser(), new_browser()
    answer = approve(asker, email="once@example.org", email_verified=True)
    copy.cookies = dict(asker.cookies)

    assert "another browser" in alert(bystander.get(answer))
    bystander.get("/signin/oidc")
    assert "another browser" in alert(bystander.get(answer))
    assert asker.get(answer).status_code == 303
    assert "invalid_grant" in alert(copy.get(answer))


def pass_days(server, days):
    seconds = days * 86400
    execute(server, update(credentials).values(expires_at=credentials.c.expires_at - seconds))
    execute(server, update(users).values(tokens_lapse_at=users.c.tokens_lapse_at - seconds))


async def test_whoever_leaves_the_group_is_out_in_a_day_and_their_tokens_lapse(
    server, provider, new_browser, approve, member
):
    browser, subject, elsewhere = new_browser(), unique("leaver"), new_browser()
    browser.get(approve(browser, subject, groups=["contractors"]))
    program = Person(server.url, subject, browser.post("/api/account/tokens", json={}).json()["secret"])

    def come_back():
        at_provider = browser.get("/signin?next=/c/abc").headers["location"]
        return browser.get(browser.post(at_provider, data={"sub": subject}).headers["location"])

    pass_days(server, 1)
    assert browser.name is None
    assert (come_back().headers["location"], browser.name) == ("/c/abc", subject)

    pass_days(server, 1)
    elsewhere.get(approve(elsewhere, subject, groups=["contractors"]))
    httpx.put(f"{provider}/users/{subject}", json={"groups": []}, trust_env=False)
    assert (come_back().status_code, browser.name, elsewhere.name) == (403, None, None)
    assert browser.get("/signin").status_code == 200

    pass_days(server, 29)
    async with program.events(await program.start("Hello")) as stream:
        pass_days(server, 1)
        assert (await stream.until_event("error"))["status"] == 401
    assert "lapsed" in (await program.request("GET", "/api/me")).json()["detail"]
    await member.ok("GET", "/api/me")

    browser.get(approve(browser, subject, groups=["contractors"]))
    await program.ok("GET", "/api/me")
    browser.post("/signout")
    assert browser.get("/signin").status_code == 200


@pytest.mark.parametrize(
    ("id_token", "userinfo", "name"),
    [
        (
            {"email": "thin@example.org"},
            {"email": "thin@example.org", "email_verified": True},
            "thin@example.org",
        ),
        ({"email": "claimed@example.org"}, {"email": "own@example.net", "email_verified": True}, None),
        ({}, {"sub": "another", "email": "another@example.org", "email_verified": True}, None),
        ({"preferred_username": "many"}, {"groups": ["contractors"]}, "many"),
    ],
)
def test_what_the_id_token_lacks_is_read_from_userinfo(new_browser, approve, id_token, userinfo, name):
    browser = new_browser()
    browser.get(approve(browser, **id_token, only_at_userinfo=userinfo))
    assert browser.name == name


def test_a_client_can_send_its_secret_in_the_body(start_server, provider, new_browser, approve):
    toml = settings(provider).replace('"inlay"', '"posting"') + 'client_auth = "client_secret_post"'
    browser = new_browser(start_server(toml, env={"OIDC_SECRET": "hush"}))
    assert browser.get(approve(browser, groups=["contractors"])).status_code == 303


def test_a_token_of_another_issuer_is_refused_with_the_setting_to_change(new_browser, approve):
    browser = new_browser()
    assert "oidc.issuer" in alert(
        browser.get(approve(browser, "tenant", groups=["contractors"], iss="other"))
    )
    assert browser.name is None


def test_a_provider_that_is_wrongly_named_is_explained(start_server, provider, new_browser):
    server = start_server(settings(f"{provider}/nowhere"), env={"OIDC_SECRET": "hush"})
    assert "oidc.issuer" in alert(new_browser(server).get("/signin/oidc"))
    assert re.search("FAILED +single sign-on: .*oidc.issuer", server.cli("doctor", check=False).stdout)


def test_settings_that_would_admit_anyone_or_travel_in_the_clear_are_refused():
    with pytest.raises(ValidationError, match="allowed_domains or allowed_groups"):
        OidcSettings(issuer="https://id.example.org", client_id="inlay")
    with pytest.raises(ValidationError, match="https"):
        OidcSettings(issuer="http://id.example.org", client_id="inlay", allowed_groups=["staff"])
