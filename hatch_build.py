"""Builds the native library into the wheel. Without a compiler, the wheel is pure Python."""

import runpy
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeLibrary(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        native = runpy.run_path(str(Path(self.root, "jaxsp", "csrc", "build.py")))
        try:
            libraries = native["build"]()
        except native["BuildError"] as error:
            self.app.display_warning(f"jaxsp will have no native library, because {error}.")
            return
        build_data["artifacts"] += [f"/jaxsp/csrc/word_crf/{library.name}" for library in libraries]
        # The library uses nothing of Python's, so one wheel serves every version.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data |= {"pure_python": False, "tag": f"py3-none-{platform}"}
