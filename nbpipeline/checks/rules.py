"""The expectations in a pipeline file, checked for mistakes and bound to the table's columns."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from nbpipeline.checks import direct
from nbpipeline.checks.breaches import shown
from nbpipeline.checks.engine import FrameExpectation, RowExpectation, built_in_expectations
from nbpipeline.config import ResolvedPipeline
from nbpipeline.config.checks import Expectation
from nbpipeline.errors import ConfigError, PipelineError, suggest
from nbpipeline.schema.names import loose
from nbpipeline.sources.columns import ID, LABEL, WEIGHT

# The expectations that judge rows, by their names without underscores.
_OF_ROWS = re.compile(
    "^expect(column(pair)?values|columnvalue(lengths|zscores)|multicolumn|selectcolumn)"
)
# These judge each row by comparing it with the others, so they need the whole day.
_ACROSS_ROWS = re.compile("tobeunique$|creasing|zscores|outliers|type")
_NEEDS_DATABASE = re.compile("like_pattern|query_results|other_table|unexpected_rows")
_COLUMN_ARGUMENTS = ("column", "column_A", "column_B", "column_list", "column_set")
# These change nothing for an expectation that judges each row.
_IDLE_ARGUMENTS = ("mostly", "meta", "notes", "description")
# A column's name, then `==`, `!=` or `in`, then a number or a boolean. Quoted text is skipped.
_BARE_COMPARISON = re.compile(
    r"""(?:`([^`]*)`|col\("([^"]*)"\)|(\w+))\s*(?:[=!]=|\s(?:not\s+)?in\s*[\[(])\s*"""
    r"""(?:-?\d|True\b|False\b)|'[^']*'|"[^"]*\""""
)
# On the target, these see 1 for the positive class and 0 for the others.
_RATES = ("expect_column_mean_to_be_between", "expect_column_sum_to_be_between")


class CheckableColumns(NamedTuple):
    """The columns that an expectation can name, and the class labels."""

    # For each column: the user's name, its name in the table, and whether it holds numbers.
    columns: tuple[tuple[str, str, bool], ...]
    classes: tuple[str, ...]
    positive: str | None


@dataclass(frozen=True)
class Rule:
    """One expectation from the pipeline file."""

    place: str
    check: str
    severity: Literal["error", "warning"]
    expectation: RowExpectation | FrameExpectation | direct.DirectExpectation
    # From each name as the expectation spells it to the name in the table.
    columns: dict[str, str]
    # The label that counts as 1 when the target is averaged or summed.
    positive: str | None

    @property
    def about_labels(self) -> bool:
        return bool({LABEL, WEIGHT} & set(self.columns.values()))

    @property
    def column(self) -> str | None:
        return next(iter(self.columns), None)


def layout_of(pipeline: ResolvedPipeline) -> CheckableColumns:
    features = pipeline.features.items()
    columns = [
        *([(pipeline.id, ID, False)] if pipeline.id else []),
        *((name, name, feature.type == "number") for name, feature in features),
        (pipeline.target, LABEL, False),
        *([(pipeline.weight, WEIGHT, True)] if pipeline.weight else []),
    ]
    return CheckableColumns(tuple(columns), pipeline.classes, pipeline.positive)


def rules_of(pipeline: ResolvedPipeline) -> list[Rule]:
    """The pipeline's own expectations. A mistake in one raises ConfigError."""
    layout = layout_of(pipeline)
    return [_rule(place, given.model_dump_json(), layout) for place, given in _placed(pipeline)]


def rules_on_request(pipeline: ResolvedPipeline) -> list[Rule]:
    """Those that can reject a row that is scored on request. Most need no Great Expectations."""
    layout, wanted = layout_of(pipeline), row_expectations(pipeline)
    written = [(at, given.model_dump_json()) for at, given in _placed(pipeline) if given in wanted]
    return [_direct_rule(*one, layout) or _rule(*one, layout) for one in written]


def row_expectations(pipeline: ResolvedPipeline) -> list[Expectation]:
    """The expectations that quarantine a row for its own id or features."""
    labels = {loose(name) for name in (pipeline.target, pipeline.weight) if name}
    return [
        given
        for given in pipeline.checks.expectations
        if given.severity == "error" and judges_each_row(given) and labels.isdisjoint(given.columns)
    ]


def needs_library(pipeline: ResolvedPipeline, given: Expectation) -> bool:
    """Whether only Great Expectations can run this one of the `row_expectations`."""
    place = next(place for place, one in _placed(pipeline) if one == given)
    return not _direct_rule(place, given.model_dump_json(), layout_of(pipeline))


def judges_each_row(given: Expectation) -> bool:
    letters, mostly = _letters(given.type), (given.model_extra or {}).get("mostly", 1)
    return bool(_OF_ROWS.search(letters)) and not _ACROSS_ROWS.search(letters) and mostly == 1


def _placed(pipeline: ResolvedPipeline) -> Iterator[tuple[str, Expectation]]:
    for number, given in enumerate(pipeline.checks.expectations):
        yield f"{pipeline.file}: checks.expectations.{number}", given


def _letters(name: str) -> str:
    return name.replace("_", "").lower()


@contextmanager
def blamed_on(place: str) -> Iterator[None]:
    """Turn the library's exceptions into a ConfigError that names the expectation's place."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except PipelineError, MemoryError:
        raise
    except Exception as error:
        problem = " ".join(str(error).split()).rstrip(".")
        raise ConfigError(
            f"{place} cannot be run: {problem}. Check its arguments against the column's type: "
            "categories, ids and labels are text."
        ) from error


@lru_cache(maxsize=4096)
def _rule(place: str, written: str, layout: CheckableColumns) -> Rule:
    given = Expectation.model_validate_json(written)
    name = _known_name(place, given.type)
    arguments = dict(given.model_extra or {})
    _check_argument_names(place, name, arguments)
    about_headers = name.startswith("expect_table_column")
    columns = {} if about_headers else _columns(place, arguments, layout)
    _check_condition(place, arguments.get("row_condition"), layout)
    check = _title(name, arguments)
    arguments |= _sets_as_stored(arguments, columns, layout)
    with blamed_on(place):
        expectation = (RowExpectation if judges_each_row(given) else FrameExpectation)(
            name, **arguments
        )
    positive = layout.positive if name in _RATES else None
    return Rule(place, check, given.severity, expectation, columns, positive)


@lru_cache(maxsize=4096)
def _direct_rule(place: str, written: str, layout: CheckableColumns) -> Rule | None:
    given = Expectation.model_validate_json(written)
    name = {_letters(name): name for name in direct.NAMES}.get(_letters(given.type))
    arguments = dict(given.model_extra or {})
    if not (name and "column" in arguments):
        return None
    columns = _columns(place, arguments, layout)
    check = _title(name, arguments)
    arguments |= _sets_as_stored(arguments, columns, layout)
    stored = columns[arguments.pop("column")]
    arguments = {key: value for key, value in arguments.items() if key not in _IDLE_ARGUMENTS}
    numbers = any(number for _, in_table, number in layout.columns if in_table == stored)
    if not direct.can_run(name, arguments, numbers=numbers):
        return None
    expectation = direct.DirectExpectation(name, **arguments)
    return Rule(place, check, given.severity, expectation, columns, None)


def _known_name(place: str, given: str) -> str:
    known = built_in_expectations()
    by_letters = {_letters(name): name for name in known}
    name = by_letters.get(_letters(given))
    if name is None:
        raise ConfigError(f"{place}: {given!r} is not an expectation. {suggest(given, known)}")
    if _NEEDS_DATABASE.search(name):
        raise ConfigError(
            f"{place}: Great Expectations runs {name} only inside a database. "
            "Use expect_column_values_to_match_regex, or check a column made in derive."
        )
    return name


def _check_argument_names(place: str, name: str, arguments: dict[str, Any]) -> None:
    fields = built_in_expectations()[name].__fields__
    for argument in arguments:
        if argument not in fields:
            hint = suggest(argument, fields)
            raise ConfigError(f"{place}: {name} has no argument {argument!r}. {hint}")
    for argument, field in fields.items():
        if field.required and argument not in arguments:
            raise ConfigError(f"{place}: {name} needs the argument {argument!r}. Add it.")


def _columns(place: str, arguments: dict[str, Any], layout: CheckableColumns) -> dict[str, str]:
    stored = {name.strip().casefold(): in_table for name, in_table, _ in layout.columns}
    named: list[str] = []
    for key in _COLUMN_ARGUMENTS:
        if key in arguments:
            value = arguments[key]
            # A header such as 2024 reaches us as a number.
            arguments[key] = list(map(str, value)) if isinstance(value, list) else str(value)
            named += arguments[key] if isinstance(value, list) else [arguments[key]]
    for name in named:
        if name.strip().casefold() not in stored:
            raise ConfigError(
                f"{place}: the pipeline does not read a column {name!r}. Expectations can name "
                "the features, the id, the target and the weight. "
                f"{suggest(name, [column[0] for column in layout.columns])}"
            )
    named += [name for name in _words(arguments.get("row_condition")) if name.casefold() in stored]
    columns = {name: stored[name.strip().casefold()] for name in named}
    used = set(columns.values()) - {ID}
    if used & {LABEL, WEIGHT} and used - {LABEL, WEIGHT}:
        raise ConfigError(
            f"{place} joins the target or the weight with a feature. Rows are checked before "
            "their labels are known, so give each an expectation of its own."
        )
    return columns


def _words(condition: Any) -> Iterator[str]:
    """The words in a row condition that may be column names."""
    if isinstance(condition, str):
        tokens = re.findall(r"""`([^`]*)`|col\("([^"]*)"\)|'[^']*'|"[^"]*"|(\w+)""", condition)
        yield from filter(None, map("".join, tokens))
    elif isinstance(condition, list):
        for part in condition:
            yield from _words(part)
    elif isinstance(condition, dict):
        if "name" in condition:
            yield str(condition["name"])
        yield from _words([part for part in condition.values() if not isinstance(part, str)])


def _check_condition(place: str, condition: Any, layout: CheckableColumns) -> None:
    """Refuse `area != 415` for a column of text. No text equals a number, so every row matches."""
    texts = {name.casefold() for name, _, number in layout.columns if not number}
    for name in _compared_with_numbers(condition):
        if name.casefold() in texts:
            raise ConfigError(
                f"{place}: row_condition compares {name!r}, which holds text, with a number or a "
                f"boolean. Put the value in quotes, as in {name} == '415' or {name} == 'true'."
            )


def _compared_with_numbers(condition: Any) -> Iterator[str]:
    if isinstance(condition, str):
        yield from filter(None, map("".join, _BARE_COMPARISON.findall(condition)))
    elif isinstance(condition, dict):
        given = condition.get("parameter")
        values = given if isinstance(given, list) else [given]
        if any(isinstance(value, int | float) for value in values):
            yield from _words(condition.get("column"))
        for part in condition.get("conditions") or ():
            yield from _compared_with_numbers(part)


def _sets_as_stored(
    arguments: dict[str, Any], columns: dict[str, str], layout: CheckableColumns
) -> dict[str, Any]:
    """The value sets, with values such as `415` turned into text for columns that hold text."""
    numbers = {in_table for _, in_table, number in layout.columns if number}
    classes = {label.casefold(): label for label in layout.classes}

    def stored(key: str, value: Any) -> Any:
        column = columns[arguments[key]]
        if column in numbers or value is None:
            return value
        text = str(value).lower() if isinstance(value, bool) else str(value)
        return classes.get(text.casefold(), text) if column == LABEL else text

    if isinstance(values := arguments.get("value_set"), list):
        return {"value_set": [stored("column", value) for value in values]}
    pairs = arguments.get("value_pairs_set")
    if isinstance(pairs, list) and all(isinstance(p, list) and len(p) == 2 for p in pairs):
        both = [(stored("column_A", a), stored("column_B", b)) for a, b in pairs]
        return {"value_pairs_set": both}
    return {}


def _title(name: str, arguments: dict[str, Any]) -> str:
    listed = [f"{key}={shown(value)}" for key, value in arguments.items() if key != "column"]
    return f"{name}({', '.join(listed)})" if listed else name
