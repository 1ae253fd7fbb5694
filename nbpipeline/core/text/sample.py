"""A text column's sampled rows, and what to subtract from the counts to hold each one out."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from nbpipeline.core.numeric.arrays import Floats, Integers, Keys
from nbpipeline.core.numeric.folds import fold_of
from nbpipeline.core.numeric.hashing import row_keys
from nbpipeline.core.text.letters import Strings

FOLDS = 4
# A text with more copies is a template, which will come again.
MOST_COPIES_HELD_OUT = 10


class TextSample(NamedTuple):
    """Each row is `copies` equal rows, counted with the weight `counted` between them.

    `weights` is what the row stands for once the sampling rate is undone. `independent` is how many
    independent observations it is, if fewer than its copies.
    """

    strings: Strings
    codes: Integers
    weights: Floats
    counted: Floats
    copies: Floats | float = 1.0
    independent: Floats | None = None

    def keys(self) -> Keys:
        return row_keys(pa.table({"text": self.strings}))

    def folds(self) -> Integers:
        """Return each row's fold, which equal texts share."""
        return fold_of(self.keys(), FOLDS)

    def take(self, rows: Integers) -> Self:
        copies = np.broadcast_to(self.copies, len(self.codes))[rows]
        independent = None if self.independent is None else self.independent[rows]
        strings, codes = self.strings.take(rows), self.codes[rows]
        return type(self)(
            strings, codes, self.weights[rows], self.counted[rows], copies, independent
        )

    def removals(self, classes: int) -> tuple[Floats, Integers]:
        """What leaves the counts when a row is held out: weight by class, and documents.

        A few copies of a text go together, or each would be predicted from the others.
        """
        _, texts = np.unique(self.keys(), return_inverse=True)
        own = np.eye(classes)[self.codes] * self.counted[:, None]
        together = np.zeros_like(own)
        np.add.at(together, texts, own)
        copies = np.broadcast_to(self.copies, len(texts))
        documents = np.bincount(texts, copies).astype(np.int64)[texts]
        independent = np.bincount(texts, copies if self.independent is None else self.independent)
        few = independent[texts] <= MOST_COPIES_HELD_OUT
        weights = np.where(few[:, None], together[texts], own / copies[:, None])
        return weights, np.where(few, documents, 1)
