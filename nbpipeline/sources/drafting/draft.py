"""The pipeline file that `init` writes: all the guessing, done once and open to correction."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from nbpipeline.config import Pipeline
from nbpipeline.config.pipeline import SCORE_COLUMNS
from nbpipeline.errors import ConfigError
from nbpipeline.schema.cells import as_id
from nbpipeline.schema.guessing import mixes_case
from nbpipeline.schema.labels import class_of, is_missing, named_positive
from nbpipeline.sources import files
from nbpipeline.sources.drafting.completion import Survey
from nbpipeline.sources.drafting.yaml_text import disabled, line, scalar
from nbpipeline.sources.reading import available_days
from nbpipeline.sources.scope import Column


def draft(
    data: str,
    target: str,
    *,
    id: str | None = None,
    time: str | None = None,
    positive: str | None = None,
    classes: list[str] | None = None,
    timezone: str | None = None,
    out: Path,
    **reading: Any,
) -> str:
    """The text of a pipeline file for `data`, to be saved as `out`. `reading` are source keys."""
    if files.shown(data) != data:
        raise ConfigError("The URL holds a password or token. Give it through the environment.")
    source = {"path": _seen_from(out, data), **{k: v for k, v in reading.items() if v is not None}}
    given: dict[str, Any] = {
        "source": source,
        "target": target,
        "id": id,
        "time": time,
        "positive": positive,
    }
    try:
        given |= {"timezone": timezone or "UTC", "classes": classes}
        pipeline = Pipeline.model_validate({"name": _name(out), **given}).located_at(out)
        if time and not timezone:
            pipeline = pipeline.model_copy(update={"timezone": _stated_zone(pipeline, time)})
        return "\n".join(_Draft(pipeline).lines()) + "\n"
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{key}: " for key in first["loc"][-1:])
        raise ConfigError(where + first["msg"].removeprefix("Value error, ")) from None


def _stated_zone(pipeline: Pipeline, time: str) -> str:
    """The zone that the time column's own type names, or else UTC."""
    sample = Survey(pipeline).sample
    column = sample.table.scope.column(time, "the time")
    zone = getattr(sample.batch[column].type, "tz", None) if isinstance(column, str) else None
    return zone if zone in available_timezones() else "UTC"


class _Draft:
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

    def lines(self) -> Iterator[str]:
        yield line("name", self._pipeline.name)
        yield from self._source()
        yield ""
        yield from self._classes()
        yield from self._roles()
        yield ""
        yield from self._derive()
        yield from self._features()

    def _source(self) -> Iterator[str]:
        source, found = self._pipeline.source, self._survey.sample.table.raw.found
        keys = source.model_dump(exclude_defaults=True)
        notes = {}
        if found.get("encoding", "utf-8") != "utf-8" and "encoding" not in keys:
            keys["encoding"], notes["encoding"] = found["encoding"], "a guess: check the accents"
        if found.get("quotes") is False:
            keys["quotes"], notes["quotes"] = False, "quotation marks are part of the text"
        if found.get("sheet"):
            keys["sheet"] = found["sheet"]
        if mark := self._decimal_mark():
            keys["decimal"] = mark
        if order := next(filter(None, self._conventions.orders.values()), None):
            keys["dates"] = order
        if found.get("header") is False:
            keys["columns"] = self._survey.sample.table.raw.columns
            notes["columns"] = "the file has no header; rename them here and below"
        if len(keys) == 1:
            yield line("source", source.path)
            return
        yield "source:"
        yield line("path", keys.pop("path"), indent=1)
        for key, value in keys.items():
            yield line(key, value, notes.get(key, ""), indent=1)

    def _decimal_mark(self) -> str | None:
        """The mark, where a later file with few rows could leave it in doubt."""
        numbers = [name for name, values in self._values.items() if values.type == pa.float64()]
        spelt = [name for name in numbers if self._rows.cells(name).type == pa.string()]
        marks = set(map(self._conventions.notation.mark, spelt)) - {None}
        doubt = self._survey.sample.table.raw.found.get("separator") == ";" or any(
            pc.match_substring(self._rows.cells(name), ",").true_count for name in spelt
        )
        return marks.pop() if doubt and len(marks) == 1 else None

    def _classes(self) -> Iterator[str]:
        pipeline, labels = self._pipeline, self._survey.labels
        classes = pipeline.classes or ()
        yield line("target", self._target if isinstance(self._target, str) else pipeline.target)
        strays = [label for label in labels if not (class_of(label, classes) or is_missing(label))]
        note = f"not taken for classes, so quarantined: {', '.join(strays[:5])}" if strays else ""
        yield line("classes", classes, note)
        if pipeline.positive is not None:
            share = f"{labels[pipeline.positive] / labels.total():.1%} of {labels.total():,} labels"
            sure = self._given.positive or named_positive(classes)
            yield line(
                "positive", pipeline.positive, share if sure else f"the rarer class: {share}"
            )

    def _roles(self) -> Iterator[str]:
        if self._id:
            yield line("id", self._id, "" if self._given.id else "differs in every row")
        elif ids := self._guessed("id"):
            yield disabled("id", ids[0], "to name each score, if it is unique within a day")
        if self._time:
            span = f"{self._days[0]} to {self._days[-1]}" if self._days else ""
            yield line("time", self._time, span)
            yield line("timezone", self._given.timezone, self._zone_note(self._time))
        if self._given.dated:
            yield line("label_delay", "0d", "how long until a row's label is final")
            yield disabled("window", "60d", "to learn from recent days only")
        elif times := self._guessed("time"):
            yield disabled("time", times[0], "to learn from the past and score day by day")

    def _zone_note(self, time: Column) -> str:
        if self._given.timezone == "UTC":
            cells = self._rows.cells(time).cast(pa.string())
            offsets = pc.extract_regex(cells, r":\d\d(?:\.\d+)? ?(?P<offset>[-+]\d\d:?\d\d)$")
            for offset in offsets.drop_null().field("offset").unique().to_pylist():
                if offset.strip("+-0:"):
                    return f"CHECK: the times are at {offset}, so local days differ; name your zone"
        return "where a day begins and ends"

    def _derive(self) -> Iterator[str]:
        categories = (each for each in self._values.items() if pa.types.is_dictionary(each[1].type))
        if mixed := [name for name, values in categories if mixes_case(values.dictionary)]:
            yield line("derive", None, "these spell a value in several letter cases")
            for name in mixed:
                quoted = '"' + name.replace('"', '""') + '"'
                yield line(name, f"lower({quoted})", indent=1)
            yield ""

    def _features(self) -> Iterator[str]:
        guesses, leaks = self._survey.guesses, self._survey.leaks
        yield line("features", None, "number, category or text")
        for name in self._values:
            if name not in leaks:
                yield line(name, guesses[name].kind, guesses[name].note, indent=1)
        left_out = {name: each.note for name, each in guesses.items() if name not in self._values}
        left_out |= {name: f"{why}; is it known in advance?" for name, why in leaks.items()}
        left_out.pop(str(self._id), None)
        if left_out:
            yield "\n# Left out:"
            yield from (f"#   {scalar(name)}: {why}" for name, why in left_out.items())

    def _guessed(self, kind: str) -> list[str]:
        return [name for name, each in self._survey.guesses.items() if each.kind == kind]

    def _spotted_id(self) -> str | None:
        """A column that is certain to pass as the id: no value is missing or comes twice."""
        for name in self._guessed("id") if self._survey.sample.whole else ():
            ids = as_id(self._rows.cells(name)).drop_null().unique()
            if len(ids) == len(self._rows) and name.casefold() not in SCORE_COLUMNS:
                return name
        return None


def _name(out: Path) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", out.stem).strip("_-")[:100] or "pipeline"


def _seen_from(out: Path, data: str) -> str:
    """The path as the pipeline file needs it; absolute if the two share no folder."""
    if "://" in data:
        return data
    folder, path = out.absolute().parent, os.path.normpath(Path(data).expanduser().absolute())
    apart = os.path.commonpath([folder, path]) == folder.anchor
    return path if apart else os.path.relpath(path, folder)
