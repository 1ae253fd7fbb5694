"""What a label says, and which class it belongs to."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import permutations

import pyarrow as pa

from nbpipeline.schema.cells import as_category

_YES = re.compile(
    "yes|y|true|t|1|ja|oui|s[iíì]|sim|tak|ano|evet|igen|kyllä|да|так|是|是的|有|真|はい|예|네"
    "|wahr|vrai|verdadero|verdadeiro|vero|waar|истина"
)
_NO = re.compile(
    "no|n|false|f|0|nein|non|n[aã]o|ne[eij]?|nie|hay[ıi]r|nem|ei|нет|ні|否|不是|[无無]|没有|假|いいえ"
    "|아니[오요]|falsch|faux|falso|onwaar|ложь"
)
# Each of these says yes or no only beside its partner: F may stand beside M, and N beside E.
_PAIRS = re.compile(r"[yjos1] n|[tvw] f|\+?1 -1|pos(itive)? neg(ative)?|on off")
_NEGATION = re.compile(
    r"^(?:(?:did|does|is|was|has)[ _])?(?:no[nt]?|never|nicht|keine?|pas|sans|sin|n[aã]o|не)[ _-]?"
    r"|^(?:没有|[未不非无無没미비])|(?:なし|無し)$"
)
_EVENT = re.compile(
    r"spam|fraud(ulent)?|churn(ed|er)?|bad|default(ed)?|positive|late|phishing|cancell?ed"
    r"|已?(流失|违约|逾期)|欺诈|垃圾(邮件|短信)?"
)
_MISSING = re.compile("na|n/a|nan")
_PLACEHOLDER = re.compile(
    r"n\.?/?a|nan|<na>|null|none|nil|unk(nown)?|missing|pending|tb[acd]|undefined|undetermined"
    r"|unlabell?ed|unsure|unclear|(not|don'?t) (known?|sure|available|applicable|set)|\(?blank\)?"
    r"|error|[-?.*_]+|#\S+|-9|-?99+|unbekannt|inconnu|desconocido|неизвестно|未知|不明|不详|待定"
)


def plain(label: str) -> str:
    """The label without letter case, spare spaces or a closing full stop."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".,") or label


def class_of(label: str, classes: Sequence[str]) -> str | None:
    """The class that `label` spells. Where the classes are yes and no, true is yes and 0 is no."""
    if label in classes:
        return label
    spellings = {plain(name): name for name in classes}
    yes, no = (list(filter(words.fullmatch, spellings)) for words in (_YES, _NO))
    if len(classes) == 2 and yes and no:
        for words, (spelling,) in ((_YES, yes), (_NO, no)):
            if words.fullmatch(plain(label)):
                return spellings[spelling]
    return spellings.get(plain(label))


def says_yes(label: str, other: str) -> bool:
    """Whether the two names show that `label` is the event and `other` is its absence."""
    yes, no = plain(label), plain(other)
    if _PAIRS.fullmatch(f"{yes} {no}") or (_YES.fullmatch(yes) and _NO.fullmatch(no)):
        return True
    if _NO.fullmatch(no) and no not in ("f", "n"):
        return not _NO.fullmatch(yes)
    negated = _NEGATION.sub("", no, count=1)
    if negated not in (no, "") and negated[:5] in yes and not _NEGATION.search(yes):
        return True
    return bool(_EVENT.fullmatch(yes) and not _EVENT.fullmatch(no))


def named_positive(classes: Sequence[str]) -> str | None:
    """The class whose name says that it is the event.

    Among more than two classes only a word for yes counts, since 0, 1, 2 is a plain list.
    """
    found = [yes for yes, no in permutations(classes, 2) if len(classes) == 2 and says_yes(yes, no)]
    if len(classes) > 2:
        words = [name for name in classes if len(name) > 1 or not name.isascii()]
        if any(_NO.fullmatch(plain(name)) for name in words):
            found = [name for name in words if _YES.fullmatch(plain(name))]
    return found[0] if len(found) == 1 else None


def is_event(label: str) -> bool:
    """Whether the word is a yes, or names an event such as fraud."""
    return bool(_YES.fullmatch(plain(label)) or _EVENT.fullmatch(plain(label)))


def is_missing(label: str) -> bool:
    """Whether the word is how R or pandas write a missing value. A class may still be named so."""
    return bool(_MISSING.fullmatch(plain(label)))


def is_placeholder(label: str) -> bool:
    """Whether the word usually stands where the outcome is not known, as `pending` does."""
    return bool(_PLACEHOLDER.fullmatch(plain(label)))


def as_label(column: pa.Array, classes: Sequence[str], missing: Collection[str]) -> pa.Array:
    """Labels spelt as their classes are. A label that belongs to no class stays as typed."""
    encoded = as_category(column, missing)
    levels = encoded.dictionary
    typed = levels.to_pylist()
    if classes and not set(typed).issubset(classes):
        spelt = (class_of(one, classes) or (None if is_missing(one) else one) for one in typed)
        levels = pa.array(spelt, pa.string())
    return levels.take(encoded.indices)
