"""The commands for pairs of strings."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import jaxsp
from jaxsp._io.atomic import check_outputs
from jaxsp.cli.files import Reader, Writer

if TYPE_CHECKING:
    from jaxsp.linking.tables.frames import Frame

Pairs = Annotated[Path, typer.Argument(metavar="PAIRS", help="A table with a pair in each row.")]
Saved = Annotated[
    Path | None,
    typer.Option("--model", help="A file from `jaxsp train`.", show_default="the pretrained one"),
]
Corpus = Annotated[
    Path | None,
    typer.Option(help="A text file of all the strings to be matched, one a line, to count rarity."),
]
Left = Annotated[str, typer.Option(help="The column of left strings.")]
Right = Annotated[str, typer.Option(help="The column of right strings.")]
Label = Annotated[str, typer.Option(help="The column of 1/0, true/false or yes/no.")]
NoSpelling = Annotated[
    bool, typer.Option("--no-spelling", help="Compare across scripts by romanisation alone.")
]
ModelName = Literal[
    "auto",
    "word-crf",
    "crf",
    "neural",
    "ristad-yianilos",
    "pair-hmm",
    "spelling",
    "levenshtein",
    "affine-gap",
]


@contextlib.contextmanager
def _naming_rows_of(table: "Frame") -> Iterator[None]:
    from jaxsp._io.inputs import RowError

    try:
        yield
    except RowError as error:
        if error.problem.startswith("in corpus"):
            raise ValueError(f"Line {error.row + 1} {error.problem}") from error
        raise ValueError(f"{table.where(error.row)}: {error.problem}") from error


def _pairs(table: "Frame", left: str, right: str) -> list[tuple[str, str]]:
    if table.position(left) == table.position(right):
        raise ValueError(f"--left and --right both name the column {left!r}.")
    return list(zip(table.texts(left), table.texts(right), strict=True))


@dataclasses.dataclass
class PairReader(Reader):
    """The flags for a table of pairs and its corpus."""

    left: Left = "left"
    right: Right = "right"
    corpus: Corpus = None
    no_spelling: NoSpelling = False

    def pairs_in(self, table: "Frame") -> list[tuple[str, str]]:
        return _pairs(table, self.left, self.right)

    def matcher(self, path: Path | None) -> Any:
        return _load(path, self.read_corpus(), self.no_spelling)

    def read_corpus(self) -> list[str] | None:
        if self.corpus is None:
            return None
        from jaxsp.cli.delimited import open_text

        with open_text(self.corpus, self.encoding) as file:
            return [line.removeprefix("\ufeff") for line in file]


def _load(path: Path | None, corpus: list[str] | None = None, no_spelling: bool = False) -> Any:
    matcher = jaxsp.Matcher.pretrained() if path is None else jaxsp.Matcher.load(path)
    if corpus is not None:
        matcher.set_corpus(corpus)
    return matcher.set_params(verbose=True, spelling=matcher.spelling and not no_spelling)


def train(
    reader: PairReader,
    pairs: Pairs,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    label: Label = "label",
    model_type: Annotated[ModelName, typer.Option(help="The kind of model.")] = "auto",
    learner: Annotated[
        Literal["auto", "lbfgs", "bfgs", "em", "adam"], typer.Option(help="How to learn.")
    ] = "auto",
    scoring: Annotated[
        Literal["forward", "viterbi"], typer.Option(help="Sum over alignments, or take the best.")
    ] = "forward",
    sigma: Annotated[float, typer.Option(help="The width of the prior on weights.")] = 1.0,
    max_iter: Annotated[int, typer.Option(help="The limit on training steps.")] = 200,
    checkpoint: Annotated[
        Path | None, typer.Option(help="A file to save progress in, and to resume from.")
    ] = None,
) -> None:
    """Train a matcher on labelled pairs."""
    check_outputs([output, checkpoint], [pairs, reader.corpus])
    table = reader.read(pairs, [reader.left, reader.right, label])
    matcher = jaxsp.Matcher(
        model_type,
        learner=learner,
        scoring=scoring,
        sigma=sigma,
        max_iter=max_iter,
        spelling=not reader.no_spelling,
        verbose=True,
    )
    with _naming_rows_of(table):
        labelled = reader.pairs_in(table), table.texts(label)
        matcher.fit(*labelled, reader.read_corpus(), checkpoint=checkpoint)
    matcher.save(output)
    print(
        f"Trained on {len(table)} pairs, and stopped after {len(matcher.losses_) - 1} steps "
        f"because {matcher.stop_.value}. Saved {output}.",
        file=sys.stderr,
    )


def score(
    reader: PairReader,
    writer: Writer,
    pairs: Pairs,
    model: Saved = None,
) -> None:
    """Write the rows with a `probability` column added."""
    check_outputs([writer.output], [pairs, model, reader.corpus])
    table = reader.read(pairs, [reader.left, reader.right])
    if table.has("probability"):
        raise ValueError(f"{pairs} already has a column 'probability'. Rename or remove it.")
    with _naming_rows_of(table):
        found = reader.matcher(model).predict_proba(reader.pairs_in(table))[:, 1]
    writer.write(table.table.append_column("probability", [found]))


def evaluate(
    reader: PairReader,
    pairs: Pairs,
    model: Saved = None,
    precision: Annotated[
        float | None, typer.Option(help="Also find the threshold that reaches this precision.")
    ] = None,
    label: Label = "label",
) -> None:
    """Measure a matcher on labelled pairs."""
    from jaxsp._io.inputs import read_labels
    from jaxsp.cli.printing import print_evaluation

    table = reader.read(pairs, [reader.left, reader.right, label])
    if not len(table):
        raise ValueError(f"{pairs} has no rows to evaluate on.")
    with _naming_rows_of(table):
        labels, _ = read_labels(table.texts(label), len(table))
        log_odds = reader.matcher(model).decision_function(reader.pairs_in(table))
    print_evaluation(labels, log_odds, precision)


def explain(
    left: Annotated[str, typer.Argument(metavar="A", help="One string.")],
    right: Annotated[str, typer.Argument(metavar="B", help="The other.")],
    model: Saved = None,
    no_spelling: NoSpelling = False,
) -> None:
    """Show the best alignment of two strings, and what each part adds to the log-odds."""
    from jaxsp._io.inputs import RowError
    from jaxsp.cli.printing import print_explanation

    try:
        print_explanation(_load(model, no_spelling=no_spelling).explain(left, right))
    except RowError as error:
        raise ValueError(error.problem) from error


def suggest(
    reader: PairReader,
    writer: Writer,
    pairs: Pairs,
    model: Saved = None,
    count: Annotated[int, typer.Option(help="How many pairs.")] = 20,
) -> None:
    """Write the rows that are most worth labelling next."""
    check_outputs([writer.output], [pairs, model, reader.corpus])
    table = reader.read(pairs, [reader.left, reader.right])
    with _naming_rows_of(table):
        rows = reader.matcher(model).suggest(reader.pairs_in(table), count)
    writer.write(table.table.take(rows))


def costs(writer: Writer, model: Saved = None) -> None:
    """Write a matcher's learned edit costs as a table."""
    import pyarrow as pa

    check_outputs([writer.output], [model])
    writer.write(pa.Table.from_pylist([row._asdict() for row in _load(model).costs()]))


def mine(
    reader: Reader,
    writer: Writer,
    table_path: Annotated[
        Path, typer.Argument(metavar="FILE", help="Matching pairs, or records with cluster ids.")
    ],
    left: Left = "left",
    right: Right = "right",
    cluster: Annotated[
        str | None, typer.Option(help="The column of cluster ids, if the rows are records.")
    ] = None,
    text: Annotated[str, typer.Option(help="With --cluster, the column of strings.")] = "text",
    negatives_per_match: Annotated[int, typer.Option(help="Near misses for each match.")] = 10,
) -> None:
    """Make labelled pairs from matches or cluster ids, with near misses as non-matches."""
    import pyarrow as pa

    from jaxsp._io.inputs import read_labels

    check_outputs([writer.output], [table_path])
    table = reader.read(table_path, [text, cluster] if cluster else [left, right])
    with _naming_rows_of(table):
        if cluster:
            records = table.texts(text), table.texts(cluster)
            pairs, labels = jaxsp.pairs_from_clusters(*records, negatives_per_match)
        elif table.has("label") and not read_labels(table.texts("label"), len(table))[0].all():
            raise ValueError(f"{table_path} has non-matches in it. Give only the matches.")
        else:
            pairs, labels = jaxsp.pairs_from_matches(
                _pairs(table, left, right), negatives_per_match
            )
    writer.write(pa.table([*zip(*pairs, strict=True), labels], ["left", "right", "label"]))
