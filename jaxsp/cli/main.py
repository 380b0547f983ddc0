"""The ``jaxsp`` program: its process-wide settings, and how it reports a mistake."""

import gc
import signal
import sys
import warnings
from collections.abc import Sequence

import typer

from jaxsp import __version__
from jaxsp._io.signals import STOPS
from jaxsp.cli.change_commands import add, decide, refit, remove, withdraw
from jaxsp.cli.flags import with_groups_expanded
from jaxsp.cli.index_commands import backup, changes, clusters, index, labels, search
from jaxsp.cli.pair_commands import costs, evaluate, explain, mine, score, suggest, train
from jaxsp.cli.process import keep_compiled_programs, limit_threads, repair_compiled_programs
from jaxsp.cli.table_commands import dedupe, link

app = typer.Typer(
    help="Learn which strings and rows name the same thing.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_PANELS: dict[str, list] = {
    "Tables": [link, dedupe],
    "A saved index": [index, search, clusters, changes, labels, backup],
    "Changing an index": [add, remove, decide, withdraw, refit],
    "Pairs of strings": [train, score, evaluate, explain, suggest, mine, costs],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(with_groups_expanded(command))


@app.command()
def info() -> None:
    """Show versions and devices, and what runs in compiled code or in JAX, and why."""
    import jax

    from jaxsp._runtime.cpus import thread_limit
    from jaxsp._runtime.switches import SWITCH, chosen_sweep
    from jaxsp.csrc.cache import cache_folder
    from jaxsp.csrc.library import why_no_library
    from jaxsp.lattice.dispatch.backends import what_sweeps

    choice = chosen_sweep()
    no_library = why_no_library() if choice == "auto" else f"{SWITCH}={choice} is set"
    report = {
        "jaxsp": __version__,
        "JAX": jax.__version__,
        "devices": ", ".join(device.device_kind for device in jax.devices()),
        "threads": thread_limit(),
        "default model": f"JAX, because {no_library}" if no_library else "native library",
        "other sweeps": what_sweeps(),
        "kernel cache": cache_folder(),
        "XLA cache": jax.config.values["jax_compilation_cache_dir"] or "none",
    }
    for name, value in report.items():
        print(f"{name:<15}{value}")


def _say(kind: str, message: object) -> None:
    print(f"{kind}: {' '.join(str(message).split())}", file=sys.stderr)


def _show_warning(message: object, *_: object, **__: object) -> None:
    if not repair_compiled_programs(str(message)):
        _say("warning", message)


def run(arguments: Sequence[str]) -> int:
    """Runs a command and returns its exit status."""
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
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
    keep_compiled_programs()
    # Reading a table makes a list for each row, and by default every 700 start a collection.
    gc.set_threshold(200_000)
    if {"-h", "--help"}.isdisjoint(sys.argv) and sys.argv[1:]:
        limit_threads()
    # Being told to stop unwinds like Ctrl-C, which removes a file that is half written.
    for stop in STOPS:
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    sys.exit(run(sys.argv[1:]))
