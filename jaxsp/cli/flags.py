"""Turns the options of linking into flags, and the flags' text back into options."""

import dataclasses
import functools
import inspect
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from jaxsp.cli.files import Reader
from jaxsp.linking.options import (
    DedupeOptions,
    Form,
    Function,
    LinkOptions,
    add_keywords,
    declared,
)

Flags = dict[str, Any]  # by the options' names


def both_sides(text: str) -> tuple[str, str]:
    """Parses COLUMN or LEFT:RIGHT. A colon in a name is written with a backslash before it."""
    names = [part.replace("\0", ":") for part in text.replace("\\:", "\0").split(":")]
    if len(names) > 2:
        raise ValueError(f"Expected COLUMN or LEFT:RIGHT, not {text!r}. In a name, write : as \\:.")
    return names[0], names[-1]


def each_both_sides(texts: list[str]) -> list[tuple[str, str]]:
    return list(map(both_sides, texts))


def _pairs_or_off(texts: list[str]) -> list[tuple[str, str]] | str:
    if "off" not in texts:
        return each_both_sides(texts)
    if set(texts) != {"off"}:
        raise ValueError("Give either pairs of columns or 'off', not both.")
    return "off"


def _by_column(texts: list[str], form: str) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise ValueError(f"Expected {form}, not {text!r}.")
    return dict(text.rsplit("=", 1) for text in texts)


def _rules(texts: list[str]) -> list[list[tuple[str, str]]]:
    return [each_both_sides(text.split("+")) for text in texts]


def _functions(texts: list[str]) -> dict[str, Any]:
    found = {}
    for column, name in _by_column(texts, "--compare COLUMN=MODULE:FUNCTION").items():
        try:
            found[column] = pkgutil.resolve_name(name)
        except (ImportError, AttributeError) as error:
            raise ValueError(
                f"Cannot import {name}: {error}. Install it, or put its folder on PYTHONPATH."
            ) from error
        if not callable(found[column]):
            raise ValueError(f"{name} is not a function.")
    return found


class _Syntax(NamedTuple):
    type: Any
    metavar: str | None = None
    parse: Callable[[Any], Any] | None = None
    read: Callable[[Reader, Path], Any] | None = None


def _text_by_column(flag: str, metavar: str) -> _Syntax:
    return _Syntax(list[str], metavar, functools.partial(_by_column, form=f"{flag} {metavar}"))


_SYNTAX: dict[Form, _Syntax] = {
    "column": _Syntax(str, "COLUMN[:RIGHT]", both_sides),
    "columns": _Syntax(list[str], "COLUMN", each_both_sides),
    "column pairs": _Syntax(list[str], "A:B", _pairs_or_off),
    "compared columns": _Syntax(list[str], "COLUMN"),
    "values": _Syntax(list[str], "VALUE"),
    "kind by column": _text_by_column("--kind", "COLUMN=KIND"),
    "convention by column": _text_by_column("--convention", "COLUMN=CONVENTION"),
    "separator by column": _text_by_column("--alternatives", "COLUMN=SEPARATOR"),
    "rules": _Syntax(list[str], "COLUMN[+COLUMN]", _rules),
    "function by column": _Syntax(list[str], "COLUMN=MODULE:FUNCTION", _functions),
    "file of pairs": _Syntax(Path, read=Reader.read_pairs),
    "file of truth": _Syntax(Path, read=Reader.read_truth),
    "input file": _Syntax(Path),
    "output file": _Syntax(Path),
}
_EVERY_OPTION = declared(LinkOptions) | declared(DedupeOptions)
_FORMS = {name: option.form for name, (_, option) in _EVERY_OPTION.items()}


def with_flags(group: type, *only: str) -> Callable[[Function], Function]:
    """Gives a command's ``**flags`` a flag for each of the group's options, or of those named."""
    keywords = {}
    for name, (python_type, option) in declared(group).items():
        if option.form == "no flag" or (only and name not in only):
            continue
        syntax = _SYNTAX.get(option.form, _Syntax(python_type))
        text = option.help + (" Repeatable." if syntax.type == list[str] else "")
        flag = option.flag or "--" + name.replace("_", "-")
        flag += f"/--no-{flag[2:]}" if option.default is True else ""
        described = typer.Option(flag, metavar=syntax.metavar, help=text)
        keywords[name] = Annotated[syntax.type, described], option.default

    def decorate(command: Function) -> Function:
        add_keywords(command, keywords)
        return command

    return decorate


def with_groups_expanded(command: Callable[..., None]) -> Callable[..., None]:
    """Typer has no groups of flags. So a parameter that is a dataclass becomes its fields."""
    groups: dict[str, Any] = {}
    expanded = []
    for parameter in inspect.signature(command).parameters.values():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
        else:
            expanded.append(parameter)
    for group in groups.values():
        expanded += inspect.signature(group).parameters.values()
    # Help lists the required parameters, then the output, and then the rest.
    expanded.sort(key=lambda one: (one.default is not one.empty, one.name != "output"))

    @functools.wraps(command)
    def call(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(*(given.pop(field.name) for field in dataclasses.fields(group)))
        command(**given)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in expanded]
    call.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    return call


def input_files(flags: Flags) -> list[Path]:
    paths = (name for name, value in flags.items() if isinstance(value, Path))
    return [flags[name] for name in paths if _FORMS[name] != "output file"]


def output_files(flags: Flags) -> list[Path]:
    return [value for name, value in flags.items() if _FORMS[name] == "output file"]


def as_options(flags: Flags, reader: Reader) -> dict[str, Any]:
    """Parses the flags that were given, and reads the tables that they name."""
    options = dict(flags)
    for name, value in flags.items():
        syntax = _SYNTAX.get(_FORMS[name])
        if syntax and value and syntax.parse:
            options[name] = syntax.parse(value)
        elif syntax and value and syntax.read:
            options[name] = syntax.read(reader, value)
    return options
