"""From class scores to probabilities, and to log odds that split exactly among the terms."""

from typing import NamedTuple, Self

import numpy as np

from nbpipeline.core.model.terms.base import contrast
from nbpipeline.core.numeric.arrays import Floats, Integers


def softmax(scores: Floats) -> Floats:
    """(rows, classes) probabilities. A single column of scores is the log odds of two classes."""
    if scores.shape[1] == 1:
        with np.errstate(over="ignore"):
            odds = np.exp(scores[:, 0])
        with np.errstate(over="ignore", divide="ignore"):
            return np.stack([1 / (1 + odds), 1 / (1 + 1 / odds)], axis=1)
    shares: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


class Odds(NamedTuple):
    """The log odds of each row's `subject` class against the rest: prior + sum of contributions.

    With over two classes, "the rest" is the other classes mixed by their probabilities q. Since
    log sum exp(s) = q.s + entropy(q), a part contributes its evidence for the subject less its
    q-weighted mean for the others, and the entropy is counted with the prior.
    """

    probabilities: Floats
    subject: Integers
    log: Floats
    prior: Floats
    contributions: Floats  # (parts, rows), where a part is a term or a column
    # +1 for the subject and -q for the rest: one row for each row, or one for all.
    against: Floats

    @classmethod
    def of(
        cls,
        prior: Floats,
        scores: Floats,
        evidence: Floats,
        positive: int | None,
        decision_weights: Floats,
    ) -> Self:
        """`evidence` is (parts, rows, contrasts), and `scores` is its sum plus the prior."""
        count = len(scores)
        probabilities = softmax(scores)
        predicted = positive is None
        subject = (
            (probabilities * decision_weights).argmax(axis=1)
            if predicted
            else np.full(count, positive)
        )
        if len(prior) == 2:
            sign = 1.0 if positive else -1.0
            start = np.full(count, sign * contrast(prior)[0])
            contributions = evidence[:, :, 0] if positive else 0 - evidence[:, :, 0]
            against = np.array([-sign, sign])
            return cls(probabilities, subject, sign * scores[:, 0], start, contributions, against)

        is_subject = np.arange(len(prior)) == subject[:, None]
        rest = softmax(np.where(is_subject, -np.inf, scores))
        against = is_subject - rest
        entropy = -(rest * np.log(np.where(rest > 0, rest, 1))).sum(axis=1)
        start = (against * prior).sum(axis=1) - entropy
        contributions = np.einsum("trc,rc->tr", evidence, against)
        log = (against * scores).sum(axis=1) - entropy
        return cls(probabilities, subject, log, start, contributions, against)

    @property
    def probability(self) -> Floats:
        return np.take_along_axis(self.probabilities, self.subject[:, None], axis=1)[:, 0]

    def directions(self, which: Integers) -> Floats:
        """(which, classes), or (classes,) if all rows share it."""
        return self.against if self.against.ndim == 1 else self.against[which]
