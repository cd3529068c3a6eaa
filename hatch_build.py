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
        if version == "editable":
            return
        # pip isolates a build with a sitecustomize module, which fails in the nested interpreters that launch
        # Node. They get the paths that it produced instead.
        libraries = [entry for entry in sys.path if not Path(entry, "sitecustomize.py").exists()]
        path = os.pathsep.join([str(Path(self.root, "backend")), *libraries])
        command = [sys.executable, "-m", "inlay_ui.build"]
        if subprocess.run(command, cwd=self.root, env=os.environ | {"PYTHONPATH": path}).returncode:
            self.app.abort("The pages could not be built; the lines above say why.")
