"""The target's classes, and which of them is the positive one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config import Pipeline
from nbpipeline.errors import ConfigError, DataError, suggest
from nbpipeline.schema.labels import (
    class_of,
    is_event,
    is_missing,
    is_placeholder,
    named_positive,
    plain,
)
from nbpipeline.sources.columns import FILTERED, LABEL, PROBLEM
from nbpipeline.sources.conversion import ColumnRoles, typed_batches
from nbpipeline.sources.drafting.sample import days_to_ask
from nbpipeline.sources.limits import MOST_CLASSES
from nbpipeline.sources.origins import origins

# A label with fewer rows than this is a typing mistake, unless the table is very small.
_FEWEST_ROWS = 5
# Further labels are classes once they hold this share of the rows between them. More is asked of
# them beside two labels that say yes and no.
_CLASS_SHARE, _CLASS_SHARE_BESIDE_YES_AND_NO = 0.01, 0.05


def label_batches(pipeline: Pipeline, day: date | None) -> Iterator[pa.Table]:
    """The readable labels of the whole source, with their ids if they have their own source."""
    source, apart = pipeline.labels or pipeline.source, bool(pipeline.labels)
    for origin in origins(pipeline, source, days_to_ask(pipeline, source, day)):
        with origin.open(pipeline) as table:
            wanted = ColumnRoles.of(
                table, features=False, labels=True, id=apart, time=False, filter=not apart
            )
            for batch in typed_batches(table, wanted):
                used = pc.and_not(batch[PROBLEM].is_null(), batch[FILTERED])
                yield batch.filter(pc.and_(used, batch[LABEL].is_valid()))


def count_labels(pipeline: Pipeline, day: date | None) -> Counter[str]:
    """Rows per label in the whole source, each label under its commonest spelling."""
    typed: Counter[str] = Counter()
    for batch in label_batches(pipeline, day):
        typed.update(
            {each["values"]: each["counts"] for each in batch[LABEL].value_counts().tolist()}
        )
        if len(typed) > 4 * MOST_CLASSES:
            raise _too_many(pipeline)
    spellings: dict[str, str] = {}
    labels: Counter[str] = Counter()
    for label, rows in sorted(typed.items(), key=lambda item: (-item[1], item[0])):
        labels[spellings.setdefault(plain(label), label)] += rows
    return labels


def choose_classes(pipeline: Pipeline, labels: Counter[str]) -> tuple[str, ...]:
    """The labels that are outcomes. Rows with a stray label, such as "yse", are quarantined."""
    if len(labels) > MOST_CLASSES:
        raise _too_many(pipeline)
    classes = _main_classes(pipeline, labels)
    if len(classes) < 2:
        found = f"only the value {classes[0]!r}" if classes else "no values"
        remedy = "Check the column, or list the classes to come in classes."
        if classes and pipeline.labels and pipeline.labels.default is None:
            remedy = "If the rows that labels leaves out have the other, name it in labels.default."
        raise DataError(
            f"The target {pipeline.target!r} has {found}, and a model needs two classes. {remedy}"
        )
    return tuple(sorted([*classes, *_further_classes(pipeline, labels, classes)]))


def _main_classes(pipeline: Pipeline, labels: Counter[str]) -> list[str]:
    """Two classes: those that the file names, a yes and its no, or else the commonest."""
    ranked = sorted(labels, key=lambda label: (is_placeholder(label), -labels[label]))
    default = pipeline.labels and pipeline.labels.default
    classes = [class_of(default, ranked) or default] if default else ranked[:1]
    others = [label for label in ranked if not class_of(label, classes)]
    if pipeline.positive and not class_of(pipeline.positive, classes):
        # The positive class may be rare, or yet to occur.
        seen = (one for one in others if class_of(pipeline.positive, [*classes, one]) == one)
        return [*classes, *[*seen, *others, pipeline.positive][:1]]

    def unlikeliness(label: str) -> tuple[bool, ...]:
        opposite = named_positive([*classes, label])
        return is_placeholder(label), not opposite, not (opposite and is_event(label))

    return [*classes, *sorted(others, key=unlikeliness)[:1]]


def _further_classes(pipeline: Pipeline, labels: Counter[str], main: list[str]) -> list[str]:
    """The classes beyond the main two. It is an error if they could as well be strays."""
    total, named = labels.total(), named_positive(main)
    fewest = 1 if total < 20 else min(_FEWEST_ROWS, max(2, total / 100))
    others = {
        label: rows
        for label, rows in labels.most_common()
        # Beside a yes and a no, NA is a missing label. Beside EU and APAC it may be a class.
        if rows >= fewest and not class_of(label, main) and not (named and is_missing(label))
    }
    outcomes = [rows for label, rows in others.items() if not is_placeholder(label)]
    share = _CLASS_SHARE_BESIDE_YES_AND_NO if named and "2" not in others else _CLASS_SHARE
    if sum(outcomes) > share * total:
        return list(others)
    too_many = sum(others.values()) > pipeline.checks.tolerance * total
    rivals = not (named or pipeline.positive) and 5 * max(outcomes, default=0) > labels[main[1]]
    if too_many or rivals:
        listed = ", ".join(f"{label!r} in {rows:,} rows" for label, rows in [*others.items()][:5])
        raise DataError(
            f"Beside {main[0]!r} and {main[1]!r}, the target {pipeline.target!r} has {listed}. "
            "If a value means that the outcome is not known, list it in the source's missing "
            "(init: --missing). If it is an outcome, list them all in classes (init: --class)."
        )
    return []


def choose_positive(pipeline: Pipeline, classes: Sequence[str], labels: Counter[str]) -> str | None:
    """The class that was asked for, or the one that says yes, or else the rarer of two."""
    if pipeline.positive is not None:
        if (positive := class_of(pipeline.positive, classes)) is None:
            raise ConfigError(
                f"positive: {pipeline.positive!r} is not a value of {pipeline.target!r}. "
                f"{suggest(pipeline.positive, classes)}"
            )
        return positive
    if len(classes) != 2:
        return None if pipeline.classes else named_positive(classes)
    return named_positive(classes) or min(reversed(classes), key=labels.__getitem__)


def _too_many(pipeline: Pipeline) -> DataError:
    return DataError(
        f"The target {pipeline.target!r} has over {MOST_CLASSES} different values, which is the "
        "limit on classes. To predict a quantity, make classes of it, as in target: amount > 100."
    )
