"""The target's classes, and which of them is the positive one."""

from collections import Counter
from collections.abc import Sequence
from datetime import date

import pyarrow.compute as pc

from nbpipeline.config import Pipeline
from nbpipeline.errors import ConfigError, DataError, suggest
from nbpipeline.schema.labels import NO, YES, class_of, is_no_label, plain
from nbpipeline.sources.columns import FILTERED, LABEL, PROBLEM
from nbpipeline.sources.conversion import Wanted, typed_batches
from nbpipeline.sources.drafting.sample import days_to_ask
from nbpipeline.sources.limits import MOST_CLASSES
from nbpipeline.sources.origins import origins
from nbpipeline.sources.reading import source_of

_EVENTS = frozenset({"spam", "fraud", "churn", "churned", "bad", "default", "positive", "late"})
_STRAY_ROWS = 5
_STRAY_SHARE = 0.01


def count_labels(pipeline: Pipeline, day: date | None) -> Counter[str]:
    """Rows per label in the whole source, each label under its commonest spelling."""
    source = source_of(pipeline, features=False, labels=True)
    typed: Counter[str] = Counter()
    for origin in origins(pipeline, source, days_to_ask(pipeline, source, day)):
        with origin.open(pipeline) as table:
            filtered = source is pipeline.source
            wanted = Wanted.of(
                table, features=False, labels=True, id=False, time=False, filter=filtered
            )
            for batch in typed_batches(table, wanted):
                used = pc.and_not(batch[PROBLEM].is_null(), batch[FILTERED])
                counted = batch[LABEL].filter(used).drop_null().value_counts()
                typed.update(
                    dict(zip(*(part.to_pylist() for part in counted.flatten()), strict=True))
                )
                if len(typed) > 4 * MOST_CLASSES:
                    raise _too_many(pipeline)
    spellings: dict[str, str] = {}
    labels: Counter[str] = Counter()
    for label, rows in sorted(typed.items(), key=lambda item: (-item[1], item[0])):
        labels[spellings.setdefault(plain(label), label)] += rows
    # Beside a yes and a no, NA is a missing label. Beside EU and APAC it is a class.
    named = [label for label in labels if not is_no_label(label)]
    if len(named) == 2 and named_positive(named):
        return Counter({label: labels[label] for label in named})
    return labels


def choose_classes(pipeline: Pipeline, labels: Counter[str]) -> tuple[str, ...]:
    """The labels, without the strays: a slip such as "yse" is quarantined, not learnt."""
    if len(labels) > MOST_CLASSES:
        raise _too_many(pipeline)
    rare = min(_STRAY_ROWS, max(2, _STRAY_SHARE * labels.total()))
    ranked = [label for label, _ in labels.most_common()]
    classes = ranked[:2]
    for label in ranked[2:]:
        # Files joined end to end repeat their header.
        known = class_of(label, ranked[:2]) or plain(label) == plain(pipeline.target)
        if (labels[label] >= rare or labels.total() < 20) and not known:
            classes.append(label)
    if (default := pipeline.labels and pipeline.labels.default) and not class_of(default, classes):
        classes.append(default)
    if pipeline.positive and not class_of(pipeline.positive, classes):
        # The positive class may be rare, or yet to occur.
        if seen := class_of(pipeline.positive, ranked):
            classes.append(seen)
        elif len(classes) == 1:
            classes.append(pipeline.positive)
    if len(classes) < 2:
        found = f"only the value {classes[0]!r}" if classes else "no values"
        remedy = "Check the column, or list the classes to come in classes."
        if classes and pipeline.labels and pipeline.labels.default is None:
            remedy = "If the rows that labels leaves out have the other, name it in labels.default."
        raise DataError(
            f"The target {pipeline.target!r} has {found}, and a model needs two classes. {remedy}"
        )
    return tuple(sorted(classes))


def choose_positive(pipeline: Pipeline, classes: Sequence[str], labels: Counter[str]) -> str | None:
    """The class that was asked for; or of two, the one that says yes, or else the rarer."""
    if pipeline.positive is not None:
        if (positive := class_of(pipeline.positive, classes)) is None:
            raise ConfigError(
                f"positive: {pipeline.positive!r} is not a value of {pipeline.target!r}. "
                f"{suggest(pipeline.positive, classes)}"
            )
        return positive
    if len(classes) != 2:
        return None
    return named_positive(classes) or min(reversed(classes), key=labels.__getitem__)


def named_positive(classes: Sequence[str]) -> str | None:
    """Of two classes, the one whose name says that it is the event."""
    for this, other in (classes, classes[::-1]):
        if plain(other) in NO - {"f", "n"} or (plain(this) in YES and plain(other) in NO):
            return this
        if plain(this) in _EVENTS and plain(other) not in _EVENTS:
            return this
    return None


def _too_many(pipeline: Pipeline) -> DataError:
    return DataError(
        f"The target {pipeline.target!r} has over {MOST_CLASSES} different values, which is the "
        "limit on classes. To predict a quantity, make classes of it, as in target: amount > 100."
    )
