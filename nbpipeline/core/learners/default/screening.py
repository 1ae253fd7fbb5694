"""Screening: the probability that a column's held-out gain is more than luck.

Among many columns, some predict held-out rows by chance. Their p-values are modelled as a mixture
of uniform noise and a beta distribution (Pounds and Morris, 2003). The share of real columns is
unknown, so it is averaged over a grid.
"""

import numpy as np

from nbpipeline.core.learners.holdout import HoldoutSample
from nbpipeline.core.learners.hyperparameters import DEFAULTS
from nbpipeline.core.numeric.arrays import Floats

_SHARES = np.geomspace(1e-3, 0.95, 24)


def admitted[Key](gains: dict[Key, float | None], holdout: HoldoutSample) -> dict[Key, float]:
    """Return the terms that may be real, with the chance that they are. No gain means no test."""
    keys, known = list(gains), np.array([np.inf if g is None else g for g in gains.values()])
    chances, tested = np.ones(len(keys)), np.isfinite(known)
    chances[tested] = chances_of_signal(known[tested], holdout.classes)
    room = DEFAULTS.most_evidence // (len(holdout.codes) * holdout.classes)
    best = np.sort(np.argsort(-known, kind="stable")[: max(room, 1)])
    return {keys[at]: chances[at] for at in best if chances[at] > DEFAULTS.least_chance_of_signal}


def chances_of_signal(gains: Floats, classes: int) -> Floats:
    """The probability that each column carries signal, from its held-out log likelihood gain."""
    # On noise, the best estimate's gain exceeds classes - 1 + t with probability about exp(-t).
    surprise = np.clip(gains - (classes - 1), 0, 100)
    factors = DEFAULTS.signal_shape * np.exp((1 - DEFAULTS.signal_shape) * surprise)
    real = _SHARES[:, None] * factors
    either = real + 1 - _SHARES[:, None]
    noise = DEFAULTS.prior_of_all_noise
    logs = np.log(either).sum(axis=1) + np.log((1 - noise) * _SHARES / _SHARES.sum())
    posterior = np.exp(logs - np.logaddexp.reduce(np.append(logs, np.log(noise))))
    return np.asarray(posterior @ (real / either))
