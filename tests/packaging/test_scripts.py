import os
import runpy
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def clone(tmp_path):
    """A checkout whose installer is a script that records its arguments, and fails while `broken` exists."""
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / ".venv" / "bin").mkdir(parents=True)
    for name in ("requirements.txt", "pyproject.toml"):
        (tmp_path / name).write_text("first")
    for name, body in {"python": "", "uv": 'echo "$@" >> installs; test ! -e broken'}.items():
        program = tmp_path / ".venv" / "bin" / name
        program.write_text(f"#!/bin/sh\n{body}\n")
        os.chmod(program, 0o755)
    return tmp_path


def test_an_install_runs_again_only_when_it_failed_or_something_more_is_needed(clone):
    prepare = runpy.run_path(str(clone / "scripts" / "environment.py"))["prepare"]

    def installs(*, with_dev_tools):
        (clone / "installs").write_text("")
        prepare(with_dev_tools=with_dev_tools)
        return (clone / "installs").read_text()

    (clone / "broken").touch()
    with pytest.raises(SystemExit, match="Setting up failed"):
        installs(with_dev_tools=False)
    (clone / "broken").unlink()
    for_serving = installs(with_dev_tools=False)
    assert "--constraints requirements.txt" in for_serving and "-r requirements.txt" not in for_serving
    assert not installs(with_dev_tools=False)
    assert "-r requirements.txt" in installs(with_dev_tools=True)
    assert not installs(with_dev_tools=True) and not installs(with_dev_tools=False)
    (clone / "requirements.txt").write_text("second")
    assert installs(with_dev_tools=False)
