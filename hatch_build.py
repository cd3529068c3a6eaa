"""Compiles the pages into the wheel, so that an installed Inlay needs no Node."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PagesHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # An editable install keeps its sources, and builds the pages when it serves them.
        if version != "editable":
            path = [str(Path(self.root, "backend")), *filter(None, [os.environ.get("PYTHONPATH")])]
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(path)}
            subprocess.run(
                [sys.executable, "-m", "inlay_ui.build"], cwd=self.root, env=environment, check=True
            )
