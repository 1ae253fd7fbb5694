"""Matching the target's values to the classes."""

import unicodedata
from collections.abc import Collection, Sequence

import pyarrow as pa

from nbpipeline.schema.cells import as_category

YES = frozenset({"true", "yes", "y", "t", "1"})
NO = frozenset({"false", "no", "n", "f", "0"})
_NO_LABEL = frozenset({"na", "n/a", "nan"})


def plain(label: str) -> str:
    """The label without letter case, spare spaces or a closing full stop."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".,") or label


def class_of(label: str, classes: Sequence[str]) -> str | None:
    """The class that `label` spells. Between yes and no, true is yes and 0 is no."""
    if label in classes:
        return label
    spellings = {plain(name): name for name in classes}
    yes, no = YES.intersection(spellings), NO.intersection(spellings)
    if len(classes) == 2 and yes and no:
        spellings = {
            **dict.fromkeys(YES, spellings[min(yes)]),
            **dict.fromkeys(NO, spellings[min(no)]),
        }
    return spellings.get(plain(label))


def is_no_label(label: str) -> bool:
    """Whether the word is how R or pandas write a missing value. A class may still be named so."""
    return plain(label) in _NO_LABEL


def as_label(column: pa.Array, classes: Sequence[str], missing: Collection[str]) -> pa.Array:
    """Labels spelt as their classes are. One that is no class stays as typed."""
    encoded = as_category(column, missing)
    levels = encoded.dictionary
    typed = levels.to_pylist()
    if classes and not set(typed).issubset(classes):
        spelt = (class_of(one, classes) or (None if is_no_label(one) else one) for one in typed)
        levels = pa.array(spelt, pa.string())
    return levels.take(encoded.indices)
