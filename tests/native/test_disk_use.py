import random
import shutil
from types import SimpleNamespace

from inlay.agents.native import disk_use
from inlay.agents.native.disk_use import DiskUse
from inlay.config.limits import MIB
from inlay.config.settings import Config


def folder_with(path, megabytes):
    path.mkdir(parents=True, exist_ok=True)
    (path / "file").write_bytes(random.Random(0).randbytes(megabytes * MIB))
    return path


async def test_agents_count_together_when_the_workspaces_are_linked_to_another_volume(tmp_path):
    (tmp_path / "workspaces").symlink_to(folder_with(tmp_path / "mounts" / "volume", 0))
    first, second = (DiskUse(Config(tmp_path), 1) for _ in range(2))
    first.folders = {folder_with(tmp_path / "scratch", 2)}
    assert await first.measure() == await second.measure() >= 2 * MIB


async def test_an_agent_that_writes_to_a_nearly_full_disk_is_ended(tmp_path, monkeypatch):
    def nearly_full(folder):
        folder.stat()
        return SimpleNamespace(total=100_000 * MIB, free=100 * MIB)

    monkeypatch.setattr(disk_use, "EVERY_S", 0)
    monkeypatch.setattr(shutil, "disk_usage", nearly_full)
    use = DiskUse(Config(tmp_path), 1)
    await use.admit()
    # An agent's scratch folder goes as soon as its process has ended.
    use.folders = [tmp_path / "gone", folder_with(tmp_path / "chat", 2)]
    assert (await use.wait_for_excess()).code == "storage_unavailable"
