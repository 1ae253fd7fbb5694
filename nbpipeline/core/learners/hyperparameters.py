"""The constants of the default learner. One set serves all data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hyperparameters:
    # Smoothing. Every pair of a bandwidth, in bins, and a pseudo-count, in rows of the rarest
    # class, is tried. A sharper estimate must gain up to `singleton_margin` in log likelihood.
    bandwidths: tuple[float, ...] = (0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
    pseudo_counts: tuple[float, ...] = (0.1, 0.5, 2.0, 8.0, 32.0)
    singleton_margin: float = 4.0
    # Being missing is evidence once this many training rows lack the value.
    fewest_missing: int = 10

    # Screening. A real column's p-value is taken to follow Beta(`signal_shape`, 1).
    signal_shape: float = 0.35
    prior_of_all_noise: float = 0.5
    least_chance_of_signal: float = 0.1
    # Columns x rows x classes of held-out evidence. Past this, the weakest columns are left out.
    most_evidence: int = 1 << 27

    # Weights. Each is drawn towards half of the textbook's weight of 1.
    ridge: float = 3.0
    prior_weight: float = 0.5
    # Newton's method squares its error, so a step that gains under this share of the loss is last.
    tolerance: float = 0.005
    most_newton_steps: int = 30


DEFAULTS = Hyperparameters()
