"""The ``jaxsp`` program: its process-wide settings, and how it reports a mistake."""

import importlib.metadata
import signal
import sys
import warnings
from collections.abc import Sequence

import jax
import platformdirs
import typer

from jaxsp.cli.pair_commands import costs, evaluate, explain, mine, score, suggest, train
from jaxsp.cli.table_commands import dedupe, link
from jaxsp.lattice.kernel.build import cache_folder, compiler
from jaxsp.lattice.kernel.call import why_no_kernel

app = typer.Typer(
    help="Learn which strings and rows name the same thing.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (link, dedupe):
    app.command(rich_help_panel="Tables")(command)
for command in (train, score, evaluate, explain, suggest, mine, costs):  # type: ignore[assignment]
    app.command(rich_help_panel="Pairs of strings")(command)


@app.command()
def info() -> None:
    """Show versions, devices, and whether sweeps use the CPU kernel or the scan, and why."""
    reason = why_no_kernel()
    report = {
        "jaxsp": importlib.metadata.version("jaxsp"),
        "JAX": jax.__version__,
        "devices": ", ".join(device.device_kind for device in jax.devices()),
        "sweep": f"scan, because {reason}" if reason else f"CPU kernel, built by {compiler()[0]}",
        "kernel cache": cache_folder(),
        "XLA cache": jax.config.values["jax_compilation_cache_dir"] or "none",
    }
    for name, value in report.items():
        print(f"{name:<14}{value}")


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
    # Being told to stop unwinds like Ctrl-C, which removes a file that is half written.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.exit(run(sys.argv[1:]))
