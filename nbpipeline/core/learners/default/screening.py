"""Which columns are more than luck.

Among many columns, some predict held-out rows by chance. How much gain a column must show depends
on how many of the others show some, so the share of real columns is inferred along with them.
"""

import numpy as np

from nbpipeline.core.numeric.arrays import Floats

# A real column's p-value is taken to follow Beta(SHARPNESS, 1).
SHARPNESS = 0.35
# The prior probability that every column is noise.
ALL_NOISE = 0.5
_SHARES = np.geomspace(1e-3, 0.95, 24)


def chances_of_signal(gains: Floats, classes: int) -> Floats:
    """The probability that each column carries signal, from its held-out log likelihood gain."""
    # On noise, the best estimate's gain exceeds classes - 1 + t with probability about exp(-t).
    surprise = np.clip(gains - (classes - 1), 0, 100)
    factors = SHARPNESS * np.exp((1 - SHARPNESS) * surprise)
    real = _SHARES[:, None] * factors
    either = real + 1 - _SHARES[:, None]
    logs = np.log(either).sum(axis=1) + np.log((1 - ALL_NOISE) * _SHARES / _SHARES.sum())
    posterior = np.exp(logs - np.logaddexp.reduce(np.append(logs, np.log(ALL_NOISE))))
    return np.asarray(posterior @ (real / either))
