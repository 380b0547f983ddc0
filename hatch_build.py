"""Builds the native library and the standard kernels. With no compiler, a wheel is pure Python."""

import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeLibrary(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        native = runpy.run_path(str(Path(self.root, "jaxsp", "csrc", "build.py")))
        # A library in the tree may come from another compiler or machine, so a wheel gets new ones.
        self.scratch = tempfile.TemporaryDirectory()
        editable = version == "editable"
        scratch = [] if editable else [Path(self.scratch.name)]
        try:
            libraries = native["build"](*scratch)
        except native["BuildError"] as error:
            self.app.display_warning(f"jaxsp will have no native library, because {error}.")
            return
        try:
            kernels = native["build_kernels"](libraries[0], *scratch)
        except native["BuildError"] as error:
            self.app.display_warning(f"jaxsp will compile each kernel at first use: {error}.")
            kernels = []
        if editable:
            return
        for folder, paths in [("word_crf", libraries), ("standard", kernels)]:
            for path in paths:
                build_data["force_include"][str(path)] = f"jaxsp/csrc/{folder}/{path.name}"
        # The library does not use Python's C interface, so only the platform's tag applies.
        _, _, platform = self.build_config.builder.get_best_matching_tag().split("-")
        build_data |= {"pure_python": False, "tag": f"py3-none-{platform}"}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
