"""The commands. Each imports what it needs when it runs, so that help and mistakes are quick."""

import contextlib
import importlib.metadata
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import jax
import typer

import jaxsp
from jaxsp.cli.tables import Table, read_table, write_table
from jaxsp.lattice.kernel.build import cache_folder, compiler
from jaxsp.lattice.kernel.call import why_no_kernel
from jaxsp.matching.inputs import RowError, read_labels

app = typer.Typer(
    help="Learn which strings name the same thing.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Pairs = Annotated[
    Path, typer.Argument(metavar="PAIRS", help="A CSV or other delimited file with a header.")
]
Saved = Annotated[Path, typer.Option("--model", help="A file written by `jaxsp train`.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", help="The file to write, instead of printing.")
]
Left = Annotated[str, typer.Option(help="The column of left strings.")]
Right = Annotated[str, typer.Option(help="The column of right strings.")]
Label = Annotated[str, typer.Option(help="The column of 1/0, true/false or yes/no.")]
Encoding = Annotated[str, typer.Option(help="The input's text encoding.")]
Exact = Annotated[
    bool, typer.Option("--exact", help="Put no ' before cells that a spreadsheet would run.")
]
ModelName = Literal["crf", "neural", "ristad-yianilos", "pair-hmm", "levenshtein", "affine-gap"]


@contextlib.contextmanager
def _naming_rows_of(table: Table) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        where = f"{table.path}, row {error.row + 1} after the header"
        raise ValueError(f"{where}: {error.problem}") from error


def _check_output(output: Path | None, *inputs: Path) -> None:
    """Refuses before the work, not after it."""
    if output is None:
        return
    if output.is_dir():
        raise ValueError(f"Cannot write {output}: it is a folder.")
    if not output.parent.is_dir():
        raise ValueError(f"Cannot write {output}: there is no folder {output.parent}.")
    if output.is_file() and any(path.exists() and output.samefile(path) for path in inputs):
        raise ValueError(f"{output} is an input. Choose another name for the output.")


def _pairs(table: Table, left: str, right: str) -> list[tuple[str, str]]:
    if table.find(left) == table.find(right):
        raise ValueError(f"--left and --right both name the column {left!r}.")
    return list(zip(table.column(left), table.column(right), strict=True))


def _load(path: Path) -> Any:
    return jaxsp.Matcher.load(path).set_params(verbose=sys.stderr.isatty())


@app.command()
def train(
    pairs: Pairs,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    left: Left = "left",
    right: Right = "right",
    label: Label = "label",
    encoding: Encoding = "utf-8",
    model_type: Annotated[ModelName, typer.Option(help="The kind of model.")] = "crf",
    learner: Annotated[
        Literal["auto", "lbfgs", "bfgs", "em", "adam"], typer.Option(help="How to learn.")
    ] = "auto",
    scoring: Annotated[
        Literal["forward", "viterbi"], typer.Option(help="Sum over alignments, or take the best.")
    ] = "forward",
    sigma: Annotated[float, typer.Option(help="The width of the prior on weights.")] = 1.0,
    max_iter: Annotated[int, typer.Option(help="The limit on training steps.")] = 200,
) -> None:
    """Train a matcher on labelled pairs."""
    _check_output(output, pairs)
    table = read_table(pairs, [left, right, label], encoding)
    matcher = jaxsp.Matcher(
        model_type,
        learner=learner,
        scoring=scoring,
        sigma=sigma,
        max_iter=max_iter,
        verbose=sys.stderr.isatty(),
    )
    with _naming_rows_of(table):
        matcher.fit(_pairs(table, left, right), table.column(label))
    matcher.save(output)
    print(
        f"Trained on {len(table.rows)} pairs, and stopped after {len(matcher.losses_) - 1} steps "
        f"because {matcher.stop_.value}. Saved {output}.",
        file=sys.stderr,
    )


@app.command()
def score(
    pairs: Pairs,
    model: Saved,
    output: Output = None,
    left: Left = "left",
    right: Right = "right",
    encoding: Encoding = "utf-8",
    exact: Exact = False,
) -> None:
    """Write the rows with a `probability` column added."""
    _check_output(output, pairs, model)
    table = read_table(pairs, [left, right], encoding)
    if table.find("probability"):
        raise ValueError(f"{pairs} already has a column 'probability'. Rename or remove it.")
    with _naming_rows_of(table):
        probabilities = _load(model).predict_proba(_pairs(table, left, right))[:, 1]
    rows = ([*row, f"{p:.6g}"] for row, p in zip(table.rows, probabilities, strict=True))
    write_table(output, [[*table.header, "probability"], *rows], exact)


@app.command()
def evaluate(
    pairs: Pairs,
    model: Saved,
    left: Left = "left",
    right: Right = "right",
    label: Label = "label",
    encoding: Encoding = "utf-8",
) -> None:
    """Measure a matcher on labelled pairs."""
    from jaxsp.cli.printing import print_evaluation

    table = read_table(pairs, [left, right, label], encoding)
    if not table.rows:
        raise ValueError(f"{pairs} has no rows to evaluate on.")
    with _naming_rows_of(table):
        labels, _ = read_labels(table.column(label), len(table.rows))
        print_evaluation(labels, _load(model).decision_function(_pairs(table, left, right)))


@app.command()
def explain(
    left: Annotated[str, typer.Argument(metavar="A", help="One string.")],
    right: Annotated[str, typer.Argument(metavar="B", help="The other.")],
    model: Annotated[
        Path | None, typer.Option(help="A file written by `jaxsp train`, for a probability too.")
    ] = None,
) -> None:
    """Show the best alignment of two strings."""
    from jaxsp.cli.printing import print_alignment
    from jaxsp.matching.explanation import best_steps
    from jaxsp.matching.inputs import Reading, read_pairs

    try:
        if model is None:
            strings, ((a, b),) = read_pairs([(left, right)], Reading())
            crf = jaxsp.models.CRF()
            steps = best_steps(crf, crf.init(), strings[a], strings[b])
            print("untrained weights; give --model for a probability")
        else:
            explanation = jaxsp.Matcher.load(model).explain(left, right)
            steps = explanation.steps
            print(f"match probability {explanation.probability:.3f}")
    except RowError as error:
        raise ValueError(error.problem) from error
    print_alignment(steps)


@app.command()
def mine(
    table_path: Annotated[
        Path, typer.Argument(metavar="FILE", help="Matching pairs, or records with cluster ids.")
    ],
    output: Output = None,
    left: Left = "left",
    right: Right = "right",
    cluster: Annotated[
        str | None, typer.Option(help="The column of cluster ids, if the rows are records.")
    ] = None,
    text: Annotated[str, typer.Option(help="With --cluster, the column of strings.")] = "text",
    negatives_per_match: Annotated[int, typer.Option(help="Near misses for each match.")] = 10,
    encoding: Encoding = "utf-8",
    exact: Exact = False,
) -> None:
    """Make labelled pairs from matches or cluster ids, with near misses as non-matches."""
    _check_output(output, table_path)
    table = read_table(table_path, [text, cluster] if cluster else [left, right], encoding)
    with _naming_rows_of(table):
        if cluster:
            records = table.column(text), table.column(cluster)
            pairs, labels = jaxsp.pairs_from_clusters(*records, negatives_per_match)
        else:
            if (
                table.find("label")
                and not read_labels(table.column("label"), len(table.rows))[0].all()
            ):
                raise ValueError(f"{table_path} has non-matches in it. Give only the matches.")
            pairs, labels = jaxsp.pairs_from_matches(
                _pairs(table, left, right), negatives_per_match
            )
    rows = ([*pair, str(label)] for pair, label in zip(pairs, labels, strict=True))
    write_table(output, [["left", "right", "label"], *rows], exact)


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
