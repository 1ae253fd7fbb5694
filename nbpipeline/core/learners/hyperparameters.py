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
    # A number's bins. They are twice as many from this number of observations.
    bins: int = 64
    rows_for_finer_bins: int = 100_000
    # In placing bins, a rare class counts as up to this share of the largest class. One of few rows
    # is raised less, or the bins would close in around single rows of it.
    rare_class_share: float = 0.3
    rare_class_rows: int = 640

    # Screening. A real column's p-value is taken to follow Beta(`signal_shape`, 1).
    signal_shape: float = 0.35
    prior_of_all_noise: float = 0.5
    least_chance_of_signal: float = 0.1
    # Columns x rows x classes of held-out evidence. Past this, the weakest columns are left out.
    most_evidence: int = 1 << 28

    # Weights. Each is drawn towards half of the textbook's weight of 1.
    ridge: float = 3.0
    prior_weight: float = 0.5
    # Newton's method squares its error, so a step that gains under this share of the loss is last.
    tolerance: float = 0.005
    most_newton_steps: int = 30

    # The cells of interactions. With n rows, a number has this many bins times n^(1/8).
    fine_bins: float = 5.0
    coarse_bins: float = 2.05
    # A number with few values keeps them apart, if there are enough rows for each.
    few_values: int = 32
    rows_per_value: int = 1000
    # A level is rare below either limit. Rare levels are left out if they hold few of the rows.
    rare_share: float = 0.001
    rare_rows: int = 10
    most_dropped: float = 0.15
    # A table is smoothed only if it is dense. The last two bound one table, and all together.
    rows_per_dense_cell: int = 8
    fewest_dense_cells: int = 1024
    most_table_cells: int = 1 << 16
    most_cells: int = 1 << 19

    # The search. There is a round for each count of pairs that are widened to triples.
    widened_pairs: tuple[int, ...] = (7, 7, 5, 3, 2, 0)
    tries: int = 16
    most_columns: int = 64
    # The shares of single columns, pairs and triples that are scanned again in the next round.
    surviving_shares: tuple[float, ...] = (1.0, 0.4, 0.7)
    overlap_discount: float = 0.9
    widening_margin: float = 0.25
    scanned_share: float = 0.3
    fewest_scanned_rows: int = 16_384
    scan_ridges: tuple[float, ...] = (4.0, 64.0)
    # Rows x contrasts that a round may read, for all its pairs and for all its steps.
    scan_budget: int = 1 << 24
    step_budget: int = 1 << 23
    # The false tables tolerated for each unit of total log loss, since a false table costs about
    # the same whatever the loss. Fewer are tolerated if no column says anything by itself.
    false_tables: float = 1e-4
    false_tables_without_signal: float = 5e-6
    # A table must also gain this much, and this share of the loss, or it is not worth reading.
    least_gain: float = 2.0
    least_gain_share: float = 1e-4

    # A boosting step. Bandwidths are in bins.
    learning_rate: float = 0.6
    longest_step: float = 2.0
    table_ridges: tuple[float, ...] = (1.0, 4.0, 16.0, 64.0)
    column_bandwidths: tuple[float, ...] = (1.5, 5.0, 14.0)
    table_bandwidths: tuple[float, ...] = (1.0, 3.0)
    # A table whose gain is just what luck could give is shrunk by this share.
    selection_shrinkage: float = 0.7
    # Boosting starts with this share of a long-tailed column's weight, and learns the rest anew.
    long_tail_share: float = 0.2
    # In the final fit, the weight of each round's tables is drawn towards `round_weight`.
    round_ridge: float = 30.0
    round_weight: float = 0.8

    # Dated rows. The half-lives that are tried are shares of the window, and at least some days.
    half_life_shares: tuple[float, ...] = (1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32)
    shortest_half_life: float = 2.0
    recency_bins: int = 8
    recency_levels: int = 1000
    recency_pseudo_counts: tuple[float, ...] = (1.0, 16.0, 256.0, 4096.0)
    # Forgetting must gain this much log likelihood, and this many standard errors.
    recency_margin: float = 5.0
    recency_z: float = 2.0
    # The numbers of newest days whose class rates are tried as a forecast, and the t^2 needed.
    persistence_spans: tuple[int, ...] = (1, 3, 7)
    fewest_persistence_days: int = 10
    least_persistence_gain: float = 2.0


DEFAULTS = Hyperparameters()
