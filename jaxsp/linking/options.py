"""Every option of linking, declared once for the functions, the classes, the commands and Spark.

A function takes a group of them as ``**options: Unpack[Group]``, and is decorated `with_options`.
This module imports nothing heavy, because ``jaxsp --help`` reads it.
"""

import functools
import inspect
import os
import textwrap
from collections.abc import Callable
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    TypedDict,
    TypeVar,
    cast,
    get_args,
    get_type_hints,
)

FilePath = str | os.PathLike[str]
SpellingChoice = Literal["auto", "shipped", "learned", "off"]
Function = TypeVar("Function", bound=Callable[..., Any])

# How the command line spells an option. cli/flags.py parses each form.
Form = Literal[
    "plain",
    "column",
    "columns",
    "column pairs",
    "compared columns",
    "values",
    "kind by column",
    "convention by column",
    "separator by column",
    "rules",
    "function by column",
    "file of pairs",
    "file of truth",
    "input file",
    "output file",
    "no flag",
]


class Option(NamedTuple):
    """
    Attributes:
        help: For ``--help`` and for docstrings.
        in_python: Further words, for docstrings only.
        flag: Its flag, if that is not its name with hyphens.
    """

    help: str
    in_python: str = ""
    default: Any = None
    form: Form = "plain"
    flag: str | None = None


class _ModelOption(TypedDict, total=False):
    model: Annotated[
        FilePath | None,
        Option(
            "A saved model, to use with no training. Labels then only overrule it.",
            "Spark requires one. Elsewhere, `link` and `dedupe` also take a saved `Matcher`.",
            form="input file",
        ),
    ]


class ColumnOptions(_ModelOption, total=False):
    """How rows are read, searched and compared. Every way of linking takes these."""

    id: Annotated[
        Any,
        Option(
            'The column of ids, or one for each table. By default "id" if there is one. '
            'Otherwise, or given "", rows are numbered from zero.',
            "It may be a pandas index. Spark cannot number rows.",
            form="column",
        ),
    ]
    kinds: Annotated[
        Any,
        Option(
            "A column's kind, in place of the guess: text, name, number, date, code, phone, email "
            "or coordinates.",
            "Give a dictionary from column to kind.",
            form="kind by column",
            flag="--kind",
        ),
    ]
    conventions: Annotated[
        Any,
        Option(
            "How a column is written, in place of the guess: day first, month first, either order, "
            "years to 2010, decimal comma, decimal point, or a region of phones, such as GB.",
            'Give a dictionary from column to text, such as "day first, years to 2010".',
            form="convention by column",
            flag="--convention",
        ),
    ]
    missing: Annotated[
        Any,
        Option(
            "Further values that mean missing, in any compared column.",
            "Give a list, or a dictionary from column to list.",
            form="values",
        ),
    ]
    alternatives: Annotated[
        Any,
        Option(
            "What separates the alternatives in a column's cells, such as aliases. A cell that is "
            "a list needs no separator.",
            "Give a dictionary from column to separator.",
            form="separator by column",
        ),
    ]
    same_if: Annotated[
        Any,
        Option(
            "A rule: rows that agree exactly on this column, or on all of these, are one entity. "
            "A placeholder fires no rule.",
            'Give a list of rules, such as ["tax_id", ("email", "born")].',
            form="rules",
        ),
    ]
    same_if_limit: Annotated[
        int,
        # Few things are written in more ways, and a default value fills far more rows.
        Option(
            "A value in more different rows than this is a placeholder. With 0, only markers "
            "such as n/a are.",
            default=20,
        ),
    ]
    swappable: Annotated[
        Any,
        Option(
            "Pairs of columns whose values may be in each other's place, beyond those that jaxsp "
            'finds. "off" allows none.',
            form="column pairs",
        ),
    ]
    must_agree: Annotated[
        Any,
        Option(
            "Columns that must not conflict where both rows have a value.", form="compared columns"
        ),
    ]
    compare: Annotated[
        Any,
        Option(
            "Your function from two lists of a column's values to a similarity for each pair. "
            "Training learns its weight. No saved file holds it.",
            "Give a dictionary from column to function.",
            form="function by column",
        ),
    ]
    block: Annotated[Any, Option("Columns on which candidates must agree exactly.", form="columns")]
    block_any: Annotated[
        Any, Option("Columns on at least one of which candidates must agree.", form="columns")
    ]
    neighbours: Annotated[
        int | None, Option("The candidates for each row: by default 20, or 10 past 20,000 rows.")
    ]


class TrainingOptions(_ModelOption, total=False):
    prior: Annotated[
        FilePath,
        Option(
            "The saved `Matcher` whose weights training starts from.",
            default="pretrained",
            form="no flag",
        ),
    ]
    spelling: Annotated[
        SpellingChoice,
        Option(
            "How to compare values that differ by a script or another system of spelling. auto "
            "starts from the shipped tables of edits and adapts to your data. shipped does not "
            "adapt, learned uses no shipped table, and off does neither.",
            default="auto",
        ),
    ]
    verbose: Annotated[
        bool,
        Option("Show progress and a summary on standard error.", default=False, form="no flag"),
    ]


class LinkerOptions(ColumnOptions, TrainingOptions, total=False):
    """What the stages of the pipeline read."""


class _LabelsOption(TypedDict, total=False):
    labels: Annotated[
        Any,
        Option(
            "Rows of left_id, right_id and label, which train the model and overrule it. With no "
            "label, they are matches.",
            "Give a table, or a list of tuples.",
            form="file of pairs",
        ),
    ]


class _ReportOption(TypedDict, total=False):
    report: Annotated[
        FilePath | None,
        Option("An HTML page to write, to review the result and label pairs.", form="output file"),
    ]


class ReviewOptions(LinkerOptions, _LabelsOption, _ReportOption, total=False):
    """All that `link` and `dedupe` share. To a `Linker`'s options it adds labels and reports."""

    explain: Annotated[
        bool,
        Option(
            "Add each pair's log_odds, and what each column and the rivals add to them.",
            default=False,
        ),
    ]
    truth: Annotated[
        Any,
        Option(
            "Like labels, but only to measure on, in the summary and the report. For one table it "
            "may also be rows of id and cluster.",
            form="file of truth",
        ),
    ]
    complete_truth: Annotated[
        bool, Option("The truth has every match, so any other link is wrong.", default=False)
    ]
    save_model: Annotated[
        FilePath | None, Option("A file to save the model in.", form="output file")
    ]


class JoinOptions(ColumnOptions, total=False):
    """Which pairs of two tables are scored, and which become links."""

    candidates: Annotated[
        Any,
        Option(
            "Rows of left_id and right_id, to score instead of searching.", form="file of pairs"
        ),
    ]
    top: Annotated[
        int | None,
        Option("The most matches for each row looked up.", "None means no limit.", default=1),
    ]
    threshold: Annotated[
        float | None,
        Option("The least probability of a match: by default 0.5, but 0 if top is above 1."),
    ]
    screening: Annotated[
        bool,
        Option(
            "Ask who each row might be. Each entity is scored apart from the others, and all that "
            "reach the threshold are given, unless top is above 1. By default, a pair that lacks "
            "a compared value needs only 0.1.",
            default=False,
        ),
    ]
    how: Annotated[
        Literal["inner", "left", "outer"],
        Option("left keeps unlinked left rows, and outer those of both tables.", default="inner"),
    ]


class _MergingOption(TypedDict, total=False):
    threshold: Annotated[
        float, Option("The least probability at which two groups of rows merge.", default=0.5)
    ]


class _OnePerOption(TypedDict, total=False):
    one_per: Annotated[
        str | None,
        Option("No cluster has two rows with one value of this column, such as their source."),
    ]


class ClusterOptions(ColumnOptions, _MergingOption, _OnePerOption, total=False):
    """How one table is clustered."""


class IndexerOptions(LinkerOptions, _OnePerOption, total=False):
    """What a `Linker` takes."""


class IndexOptions(_LabelsOption, _MergingOption, _ReportOption, total=False):
    """How a `Linker` clusters the table that it indexes."""


class LinkOptions(JoinOptions, ReviewOptions, total=False):
    one_to_one: Annotated[
        bool, Option("Use each row at most once, for the most expected matches.", default=False)
    ]


class DedupeOptions(ClusterOptions, ReviewOptions, total=False):
    return_pairs: Annotated[
        bool, Option("Also return the scored pairs.", default=False, form="no flag")
    ]


def declared(group: type) -> dict[str, tuple[Any, Option]]:
    """Each option's type and declaration, by its name."""
    hints = get_type_hints(group, include_extras=True)
    return {name: get_args(hint) for name, hint in hints.items()}


def defaults(group: type) -> Any:
    return {name: option.default for name, (_, option) in declared(group).items()}


def add_keywords(function: Any, keywords: dict[str, tuple[Any, Any]]) -> None:
    """Replaces ``**`` in the function's signature by keywords with these types and defaults."""
    signature = inspect.signature(function)
    parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    for name, (annotation, default) in keywords.items():
        kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, kind, default=default, annotation=annotation))
    function.__signature__ = signature.replace(parameters=parameters)


def with_options(function: Function) -> Function:
    """Fills in a function's options, refuses others, and lists them for ``help``."""
    (group,) = get_args(function.__annotations__["options"])
    options, default_values = declared(group), defaults(group)

    @functools.wraps(function)
    def call(*args: Any, **given: Any) -> Any:
        inspect.signature(call).bind(*args, **given)  # raises TypeError for an unknown keyword
        return function(*args, **(default_values | given))

    add_keywords(call, {name: (kind, option.default) for name, (kind, option) in options.items()})
    lines = [inspect.getdoc(function) or "", "", "Keyword Args:"]
    for name, (_, option) in options.items():
        text = f"{name}: {option.help} {option.in_python}"
        lines += textwrap.wrap(text, 92, initial_indent=" " * 4, subsequent_indent=" " * 8)
    call.__doc__ = "\n".join(lines)
    return cast(Function, call)
