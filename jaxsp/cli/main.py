"""The ``jaxsp`` program: its process-wide settings, and how it reports a mistake."""

import sys
import warnings
from collections.abc import Sequence

import jax
import platformdirs
import typer

from jaxsp.cli.commands import app


def _say(kind: str, message: object) -> None:
    print(f"{kind}: {' '.join(str(message).split())}", file=sys.stderr)


def run(arguments: Sequence[str]) -> int:
    """Runs a command and returns its exit status."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _say("warning", message)
        try:
            return app(list(arguments) or ["--help"], "jaxsp", standalone_mode=False) or 0
        except typer.TyperException as error:
            _say("error", f"{error.format_message()} See jaxsp --help.")
            return 2
        except OSError as error:
            _say("error", f"{error.filename}: {error.strerror}." if error.filename else error)
        except ValueError as error:
            _say("error", error)
    return 1


def main() -> None:
    if jax.config.values["jax_compilation_cache_dir"] is None:
        cache = platformdirs.user_cache_path("jaxsp") / "xla"
        jax.config.update("jax_compilation_cache_dir", str(cache))
    # By default JAX keeps only programs that took over a second to compile.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    sys.exit(run(sys.argv[1:]))
