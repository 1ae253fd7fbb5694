"""A text column's term of a model: a table of tokens, and what each says for each class."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from nbpipeline.core.numeric.arrays import Floats
from nbpipeline.core.numeric.hash_index import HashIndex
from nbpipeline.core.numeric.parallel import map_items
from nbpipeline.core.numeric.stored import Stored
from nbpipeline.core.results import Result
from nbpipeline.core.text.bags import Bags
from nbpipeline.core.text.letters import Strings, batches
from nbpipeline.core.text.plan import TextPlan
from nbpipeline.core.text.reasons import WordContributions
from nbpipeline.core.text.vocabulary import token_keys

EVERYTHING_ELSE = "(everything else)"


@dataclass(frozen=True, eq=False)
class _Lookup:
    """The term as arrays. Each ends with an entry of zeros for tokens that it does not know."""

    vocabulary: HashIndex
    weights: Floats
    idf: Floats | None


class TextTerm(Result):
    """A row's evidence for class c is written[c] + sum over tokens t of value(t) weights[c][t].

    value(t) is the token's count, presence or TF-IDF in the row. In the default model it is
    presence over the root of the row's distinct tokens. A row without text gets blank[c], if
    the model has learnt anything about such rows.
    """

    likelihood: str
    plan: TextPlan
    written: tuple[float, ...]
    blank: tuple[float, ...] | None = None
    tokens: tuple[str, ...]
    weights: Stored
    idf: tuple[float, ...] | None = None

    @cached_property
    def _lookup(self) -> _Lookup:
        weights = np.zeros((len(self.tokens) + 1, len(self.weights)))
        weights[:-1] = np.transpose(self.weights)
        return _Lookup(
            HashIndex(token_keys(pa.array(self.tokens, pa.string()))),
            weights,
            None if self.idf is None else np.append(self.idf, 0.0),
        )

    def shifted(self, gap: Floats) -> Self:
        """With `gap` added to the evidence of every row that the term has evidence on."""
        written = tuple((self.written + gap).tolist())
        blank = self.blank and tuple((self.blank + gap).tolist())
        return self.model_copy(update={"written": written, "blank": blank})

    def evidence(self, strings: Strings) -> Floats:
        """(rows, classes) log likelihoods, up to a constant per row."""
        lookup = self._lookup

        def of_batch(rows: slice) -> Floats:
            bags = Bags.of(strings[rows], self.plan)
            sums: Floats = bags.matrix(lookup.vocabulary, self.plan, lookup.idf) @ lookup.weights
            return sums + np.where(bags.letters.written[:, None], self.written, self.blank or 0.0)

        return np.concatenate(map_items(of_batch, batches(strings)))

    def phrases(self, strings: Strings, direction: ArrayLike) -> pa.StringArray:
        """Per row, the words that contribute most: `has "free", "prize", a number`.

        `direction` is a contrast of classes, such as [-1, 1], for all rows or for each.
        """
        directions = np.broadcast_to(direction, (len(strings), len(self.weights)))
        return pa.concat_arrays(
            map_items(
                lambda rows: self._contributions(strings[rows], directions[rows]).phrases(),
                batches(strings),
            )
        )

    def words(self, text: str, direction: ArrayLike) -> list[tuple[str, float]]:
        """One text's evidence along `direction`, split among its words, the strongest first.

        A last entry holds what no word accounts for, such as punctuation, so the sum is exact.
        """
        strings, contrast = pa.array([text], pa.string()), np.asarray(direction)
        found = self._contributions(strings, contrast[None])
        contributions = zip(found.words().to_pylist(), found.contributions.tolist(), strict=True)
        rest = float(self.evidence(strings)[0] @ contrast - found.contributions.sum())
        return [*sorted(contributions, key=lambda pair: -pair[1]), (EVERYTHING_ELSE, rest)]

    def word_contributions(self, strings: Strings, direction: Floats) -> WordContributions:
        """Each text's evidence along `direction`, split among its words."""
        return self._contributions(strings, np.tile(direction, (len(strings), 1)))

    def _contributions(self, strings: Strings, directions: Floats) -> WordContributions:
        lookup, bags = self._lookup, Bags.of(strings, self.plan)
        matrix = bags.matrix(lookup.vocabulary, self.plan, lookup.idf)
        return WordContributions.of(bags, self.plan, matrix, lookup.weights, directions)
