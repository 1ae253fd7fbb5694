"""What the default model adds to the plain product."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_predict
from threadpoolctl import threadpool_limits

from nbpipeline import NaiveBayes
from nbpipeline.core.learners.default import evidence, stacking
from nbpipeline.core.learners.smoothing import ObservedCounts, smoothed
from nbpipeline.errors import ConfigError
from tests.core.tables import CHURN_FILE, mixed


def held_out_loss(model, frame, y, training_rows, weights=None):
    model.fit(frame[:training_rows], y[:training_rows], weights)
    return log_loss(y[training_rows:], model.predict_proba(frame[training_rows:]))


def noise(rows, columns, random):
    def column(at):
        if at % 3:
            return random.normal(size=rows)
        return pd.Categorical(random.integers(0, [3, 30, 1000][at // 3 % 3], rows))

    return pd.DataFrame({f"c{at}": column(at) for at in range(columns)})


@threadpool_limits.wrap(1)
def test_churn_is_scored_about_as_well_as_by_boosting():
    frame = pd.read_csv(CHURN_FILE).drop(columns="customer")
    y = frame.pop("churn")
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("str"), "category"))
    ours, textbook, boosting = (
        cross_val_predict(model, frame, y, cv=3, method="predict_proba")[:, 1]
        for model in (
            NaiveBayes(),
            NaiveBayes("textbook"),
            HistGradientBoostingClassifier(max_iter=40),
        )
    )
    assert roc_auc_score(y, ours) > roc_auc_score(y, boosting) - 0.01
    assert log_loss(y, ours) < 0.7 * log_loss(y, textbook)


@pytest.mark.parametrize(
    ("rows", "columns", "classes"), [(300, 10, 2), (3000, 20, 2), (500, 150, 2), (2000, 10, 5)]
)
def test_on_pure_noise_the_loss_is_the_base_rates(rows, columns, classes):
    ratios = []
    for seed in range(5):
        frame = noise(rows + 2000, columns, np.random.default_rng(seed))
        _, y = mixed(len(frame), 100 + seed, classes)
        base = -np.log(np.bincount(y[:rows]) / rows)[y[rows:]].mean()
        ratios.append(held_out_loss(NaiveBayes(), frame, y, rows) / base)
    assert np.mean(ratios) < 1.01


def test_rare_positives_in_a_million_rows_keep_their_rate():
    random = np.random.default_rng(0)
    y = random.random(1_000_000) < 0.002
    shared = random.normal(size=(len(y), 1))
    matrix = shared + random.normal(y[:, None], size=(len(y), 3))
    found = NaiveBayes().fit(matrix, y).predict_proba(matrix)[:, 1]
    assert found.mean() == pytest.approx(y.mean(), rel=0.05)
    assert found[found > 0.01].mean() == pytest.approx(y[found > 0.01].mean(), rel=0.15)


def test_a_pair_is_found_where_neither_column_says_anything_alone():
    random = np.random.default_rng(0)
    frame = noise(8000, 8, random)
    y = (frame["c1"] > 0) ^ (frame["c0"] == 1) ^ (random.random(8000) < 0.1)
    model = NaiveBayes()
    assert held_out_loss(model, frame, y, 4000) < 0.37
    assert set(model.model_.describe()[0].columns) == {"c0", "c1"}


def test_noise_beside_signal_drops_out():
    frame, y = mixed(3000)
    effects = NaiveBayes().fit(frame.join(noise(3000, 30, np.random.default_rng(1))), y).describe()
    is_noise = effects.index.str.fullmatch(r"c\d+")
    assert effects["effect"][is_noise].sum() < 0.1 * effects["effect"][~is_noise].sum()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("repeated", [0, 40])
def test_an_id_column_is_not_memorised(classes, repeated):
    frame, y = mixed(3000, classes=classes)
    frame["id"] = [f"customer {row % (3000 - repeated)}" for row in range(3000)]
    effect = NaiveBayes().fit(frame, y).describe().loc["id", "effect"]
    assert effect < 0.05 if repeated else effect == 0


def test_a_spike_and_a_sentinel_get_their_own_evidence():
    random = np.random.default_rng(0)
    x = random.choice([0.0, -999.0, np.nan], 20_000, p=[0.3, 0.05, 0.65])
    x = np.where(np.isnan(x), random.normal(size=len(x)), x)
    y = random.random(len(x)) < np.select([x == 0, x == -999], [0.05, 0.9], expit(x))
    found = NaiveBayes().fit(x[:, None], y).predict_proba([[0], [-999], [0.1], [-0.1], [-2]])
    assert found[:, 1] == pytest.approx([0.05, 0.9, 0.52, 0.48, 0.12], abs=0.06)


def test_held_out_evidence_is_that_of_counts_without_the_row():
    counts = np.random.default_rng(0).integers(1, 30, (5, 3)).astype(float)
    estimate = smoothed(ObservedCounts(counts, np.ones((5, 3))), np.arange(0), [2.0])
    held_out = estimate.held_out(np.array([3]), np.array([1]), np.ones(1))(slice(None))[0]
    support = counts[3] - [0, 1, 0] + 2 * estimate.rates / estimate.rates.min()
    assert np.diff(held_out) == pytest.approx(np.diff(np.log(support / estimate.rates)))


@pytest.mark.parametrize("weights", ["tiny", "large", "by class"])
def test_the_unit_of_the_weights_does_not_inflate_the_evidence(weights):
    frame, y = mixed(4000)
    frame["id"] = pd.Categorical(np.random.default_rng(1).integers(0, 1500, 4000))
    given = {"tiny": np.full(2000, 1e-6), "large": np.full(2000, 1e6), "by class": 1 + 9 * y[:2000]}
    model = NaiveBayes(priors=np.bincount(y[:2000]) / 2000)
    expected = held_out_loss(NaiveBayes(), frame, y, 2000)
    assert held_out_loss(model, frame, y, 2000, given[weights]) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("method", ["default", "textbook"])
@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("direction", ["increasing", "decreasing"])
def test_a_monotone_column_never_turns_back(method, positive, direction):
    frame, y = mixed(4000)
    frame["swing"] += 0.3 * y
    model = NaiveBayes(method, features={"swing": {"monotone": direction}}, positive=positive)
    model.fit(frame, y)
    for row in range(5):
        sweep = frame.iloc[[row] * 200].assign(swing=np.linspace(-8, 8, 200))
        steps = np.diff(model.predict_proba(sweep)[:, positive])
        steps *= 1 if direction == "increasing" else -1
        assert steps.min() > -1e-12
        assert steps.sum() > 0.001


def test_monotone_needs_two_classes():
    with pytest.raises(ConfigError, match="two classes"):
        NaiveBayes(features={"age": {"monotone": "increasing"}}).fit(*mixed(100, classes=3))


def test_given_priors_shift_every_rows_log_odds_alike():
    frame, y = mixed(1000)
    plain, given = (NaiveBayes(priors=p).fit(frame, y).explain(frame) for p in (None, [0.9, 0.1]))
    assert given["prior"].to_numpy() == pytest.approx(np.log(1 / 9))
    pd.testing.assert_frame_equal(given.drop(columns="prior"), plain.drop(columns="prior"))


@pytest.mark.parametrize("classes", [2, 4])
def test_evidence_too_large_to_keep_gives_the_same_model(monkeypatch, classes):
    frame, y = mixed(3000, classes=classes)
    expected = NaiveBayes().fit(frame, y).predict_proba(frame)
    monkeypatch.setattr(evidence, "KEPT_CELLS", 0)
    monkeypatch.setattr(evidence, "SPAN_CELLS", 1000)
    monkeypatch.setattr(stacking, "DOUBLE_CELLS", 0)
    found = NaiveBayes().fit(frame, y).predict_proba(frame)
    np.testing.assert_allclose(found, expected, atol=1e-4)
