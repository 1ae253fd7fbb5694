"""The pipeline file that `init` writes. It records every guess, so that users can correct it."""

import os
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from nbpipeline.config import Pipeline
from nbpipeline.config.pipeline import SCORE_COLUMNS
from nbpipeline.config.source import ReadOptions
from nbpipeline.errors import ConfigError
from nbpipeline.schema.cells import as_id
from nbpipeline.schema.labels import class_of, is_missing, named_positive
from nbpipeline.schema.names import identifier
from nbpipeline.sources import files
from nbpipeline.sources.drafting.completion import Survey
from nbpipeline.sources.drafting.dating import (
    TIME_COLUMN,
    stated_zone,
    suggested_time,
    time_expression,
    zone_note,
)
from nbpipeline.sources.drafting.document import Document, commented_out
from nbpipeline.sources.reading import available_days


def draft(data: str, target: str, *, out: Path, **keys: Any) -> str:
    """The text of a pipeline file for `data`, to be saved as `out`.

    `keys` are keys of the pipeline or of its source. Those that are None are guessed.
    """
    return Draft(given_pipeline(data, target, out, keys)).text()


def given_pipeline(data: str, target: str, out: Path, keys: dict[str, Any]) -> Pipeline:
    """The pipeline that holds what the user said, and the columns that must be derived first."""
    if files.shown(data) != data:
        raise ConfigError("The URL holds a password or token. Give it through the environment.")
    given = {key: value for key, value in keys.items() if value is not None}
    source = {key: given.pop(key) for key in ReadOptions.model_fields if key in given}
    source["path"] = _seen_from(out, data)
    given |= {"name": _name(out), "source": source, "target": target}
    try:
        pipeline = Pipeline.model_validate(given).located_at(out)
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{key}: " for key in first["loc"][-1:])
        raise ConfigError(where + first["msg"].removeprefix("Value error, ")) from None
    survey = Survey(pipeline.model_copy(update={"time": None}), pipeline.start)
    derive, update = dict(pipeline.derive), {}
    if time := pipeline.time:
        if expression := time_expression(time, survey.sample.table.scope):
            derive[TIME_COLUMN], update["time"] = expression, TIME_COLUMN
        elif "timezone" not in given:
            update["timezone"] = stated_zone(survey.sample, time)
    for name, each in survey.guesses.items():
        if each.unit:
            # A cell with another unit is then no number, and is quarantined.
            unit = each.unit.replace("'", "''")
            derive[name] = f"replace({identifier(name)}, '{unit}', '')"
    return pipeline.model_copy(update={"derive": derive, **update})


def only_time_column(data: str, out: Path, keys: dict[str, Any]) -> str:
    """The column that dates the rows, for a draft that needs days and was given no `--time`."""
    reading = {key: value for key, value in keys.items() if key in ReadOptions.model_fields}
    # A constant stands in for the target, which plays no part here.
    given = given_pipeline(data, "1 = 1", out, {**reading, "classes": ("false", "true")})
    times = [name for name, guess in Survey(given).guesses.items() if guess.kind == "time"]
    if len(times := [name for name in times if name != keys.get("label_due")]) != 1:
        choice = f" It could be {' or '.join(times)}." if times else ""
        raise ConfigError(f"Name the column that dates each row in --time.{choice}")
    return times[0]


class Draft:
    """The file in sections. Each is a method that returns whole lines of YAML."""

    def __init__(self, given: Pipeline) -> None:
        self._survey = Survey(given)
        self._given, self._pipeline = given, self._survey.completed()
        sample = self._survey.sample
        self._scope = sample.table.scope
        self._conventions, self._rows = self._survey.conventions, self._survey.rows
        self._target, self._values = self._scope.target(given.target), self._survey.values
        self._id = self._scope.column(given.id, "the id") if given.id else self._spotted_id()
        self._time = self._scope.column(given.time, "the time") if given.time else None
        if self._time:
            self._rows.days(self._time)
        self._days = available_days(self._pipeline) if given.dated else None

    def sections(self) -> list[str]:
        return [self.source(), self.classes() + self.roles(), self.derive(), self.features()]

    def text(self) -> str:
        return "\n".join(filter(None, self.sections()))

    def source(self) -> str:
        keys, section = self.source_keys(), Document(name=self._pipeline.name)
        section.add("source", keys if len(keys) > 1 else keys["path"])
        return section.text()

    def source_keys(self) -> Document:
        source, raw = self._pipeline.source, self._survey.sample.table.raw
        keys = Document(path=source.path)
        for key, value in source.model_dump(exclude_defaults=True).items():
            keys.add(key, value)
        if raw.found.get("encoding", "utf-8") != "utf-8" and "encoding" not in keys:
            keys.add("encoding", raw.found["encoding"], "a guess: check the accents")
        if raw.found.get("quotes") is False:
            keys.add("quotes", False, "quotation marks are part of the text")
        order = next(filter(None, self._conventions.orders.values()), None)
        found = {"sheet": raw.found.get("sheet"), "decimal": self._decimal_mark(), "dates": order}
        keys.update({key: value for key, value in found.items() if value})
        if raw.found.get("header") is False:
            keys.add("columns", raw.columns, "the file has no header; rename them here and below")
        return keys

    def classes(self) -> str:
        pipeline, labels, section = self._pipeline, self._survey.labels, Document()
        classes = pipeline.classes or ()
        section.add("target", self._target if isinstance(self._target, str) else pipeline.target)
        strays = [label for label in labels if not (class_of(label, classes) or is_missing(label))]
        note = f"not taken for classes, so quarantined: {', '.join(strays[:5])}" if strays else ""
        section.add("classes", classes, note)
        if (positive := pipeline.positive) is not None:
            share = f"{labels[positive] / max(labels.total(), 1):.1%} of {labels.total():,} labels"
            sure = self._given.positive or named_positive(classes)
            section.add("positive", positive, share if sure else f"the rarer class: {share}")
        return section.text()

    def roles(self) -> str:
        section, hints = Document(), ""
        if self._id:
            section.add("id", self._id, "" if self._given.id else "differs in every row")
        elif ids := self._guessed("id"):
            hints += commented_out({"id": ids[0]}, "to name each score, if unique within a day")
        if self._time:
            span = f"{self._days[0]} to {self._days[-1]}" if self._days else ""
            section.add(
                "time", self._time if isinstance(self._time, str) else self._given.time, span
            )
            note = zone_note(self._rows.cells(self._time), self._given.timezone)
            section.add("timezone", self._given.timezone, note)
        if self._given.dated:
            delay = f"{self._given.label_delay}d"
            section.add("label_delay", delay, "how long until a row's label is final")
            if self._given.label_due:
                section.add(
                    "label_due", self._given.label_due, "the day on which an outcome is final"
                )
            hints += commented_out({"window": "60d"}, "to learn from recent days only")
        elif keys := suggested_time(self._survey.sample, self._guessed("time")):
            hints += commented_out(keys, "to learn from the past, day by day")
        return section.text() + hints if section else hints

    def derive(self) -> str:
        return Document(derive=derived).text(width=200) if (derived := self.derived()) else ""

    def derived(self) -> Document:
        derived = Document(self._given.derive)
        for name, values in self._values.items():
            if pa.types.is_dictionary(values.type) and _mixes_case(values.dictionary):
                derived.add(
                    name, f"lower({identifier(name)})", "it spells values in several letter cases"
                )
        return derived

    def features(self) -> str:
        (features, left_out), section = self.feature_keys(), Document()
        section.add("features", features, "number, category or text")
        return section.text() + ("\n" + commented_out({"Left out": left_out}) if left_out else "")

    def feature_keys(self) -> tuple[Document, dict[str, str]]:
        """The features, and why each other column is left out."""
        features, left_out = Document(), {}
        for name, each in self._survey.guesses.items():
            if name in self._survey.leaks:
                left_out[name] = f"{self._survey.leaks[name]}; is it known in advance?"
            elif name in self._values:
                features.add(name, each.kind, each.note)
            elif name != self._id:
                left_out[name] = each.note
        return features, left_out

    def _decimal_mark(self) -> str | None:
        """The decimal mark, if a later file with few rows could leave it in doubt."""
        numbers = [name for name, values in self._values.items() if values.type == pa.float64()]
        spelt = [name for name in numbers if self._rows.cells(name).type == pa.string()]
        marks = set(map(self._conventions.notation.mark, spelt)) - {None}
        doubt = self._survey.sample.table.raw.found.get("separator") == ";" or any(
            pc.match_substring(self._rows.cells(name), ",").true_count for name in spelt
        )
        return marks.pop() if doubt and len(marks) == 1 else None

    def _guessed(self, kind: str) -> list[str]:
        return [name for name, each in self._survey.guesses.items() if each.kind == kind]

    def _spotted_id(self) -> str | None:
        """A column that is certain to pass as the id: no value is missing or comes twice."""
        for name in self._guessed("id") if self._survey.sample.whole else ():
            ids = as_id(self._rows.cells(name)).drop_null().unique()
            if len(ids) == len(self._rows) and name.casefold() not in SCORE_COLUMNS:
                return name
        return None


def _mixes_case(levels: pa.Array) -> bool:
    """Whether some word also comes in another letter case. `a` and `A` may differ on purpose."""
    words = levels.filter(pc.greater(pc.utf8_length(levels), 1))
    return len(pc.utf8_lower(words).unique()) < len(words)


def _name(out: Path) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", out.stem).strip("_-")[:100] or "pipeline"


def _seen_from(out: Path, data: str) -> str:
    """The path as the pipeline file needs it; absolute if the two share no folder."""
    if "://" in data:
        return data
    folder, path = out.absolute().parent, os.path.normpath(Path(data).expanduser().absolute())
    apart = os.path.commonpath([folder, path]) == folder.anchor
    return path if apart else os.path.relpath(path, folder)
