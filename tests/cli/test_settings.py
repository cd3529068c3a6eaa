"""inlay.toml, as people write it."""

import pytest

from inlay.config.settings import Config
from inlay.core.errors import Invalid
from tests.support.server import Server

CLEAN = (
    '[limits]\nlive_turns_per_user = 3\n[models.default]\nbase_url = "http://127.0.0.1:1/v1"\nname = "é"\n'
)


def settings_from(home, content):
    (home / "inlay.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Config(home).settings


@pytest.mark.parametrize("saved", [CLEAN.replace("\n", "\r\n"), "\ufeff" + CLEAN, CLEAN.rstrip()])
def test_the_way_that_an_editor_saves_it_makes_no_difference(tmp_path, saved):
    assert settings_from(tmp_path, saved) == settings_from(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("databse_url = 'x'", "databse_url: unknown key"),
        ("_env_file = 'x'", "_env_file: unknown key"),
        ("[limits]\nlive_turns_per_usr = 3", "limits.live_turns_per_usr: unknown key"),
        ("[limits]\nlive_turns_per_user = 0", "limits.live_turns_per_user: Input should be greater than 0"),
        ("[models.default]\nname = 'x'", "models.default.base_url: Field required"),
        ("public_url = 'https://example.org/chat'", "public_url: give only a scheme and a host"),
        ("\n[limits\n", "line 2"),
        ("\npublic_url = “https://example.org”", "line 2 has a curly quote"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_file(tmp_path, content, named):
    with pytest.raises(Invalid) as refusal:
        settings_from(tmp_path, content)
    assert named in refusal.value.detail and "inlay.toml" in refusal.value.detail


def test_a_variable_overrides_one_key_and_keeps_the_others(tmp_path, monkeypatch):
    monkeypatch.setenv("INLAY_MODELS__DEFAULT__NAME", "other")
    model = settings_from(tmp_path, CLEAN).models["default"]
    assert (model.name, str(model.base_url)) == ("other", "http://127.0.0.1:1/v1")


def test_a_file_that_goes_bad_leaves_the_last_good_settings_in_force(tmp_path):
    (tmp_path / "inlay.toml").write_text(CLEAN)
    config = Config(tmp_path)
    (tmp_path / "inlay.toml").write_text("[limits")
    with pytest.raises(Invalid):
        config.reload()
    assert config.settings.limits.live_turns_per_user == 3


def test_a_command_reports_the_fault_without_a_traceback_or_the_value(tmp_path):
    refused = Server(tmp_path, "api_key = 'a-secret'").cli("user", "list", check=False)
    assert refused.returncode == 1 and "api_key: unknown key" in refused.stderr
    assert "Traceback" not in refused.stderr and "a-secret" not in refused.stderr
