import numpy as np
import pytest
from sklearn import metrics

from nbpipeline.core.diagnostics import paired


@pytest.mark.parametrize(
    ("figure", "reference"),
    [
        (paired.auc, metrics.roc_auc_score),
        (paired.average_precision, metrics.average_precision_score),
    ],
)
def test_an_influence_is_the_derivative_by_the_rows_weight(figure, reference):
    random = np.random.default_rng(0)
    positive, weights = random.random(60) < 0.3, random.uniform(0.5, 2, 60)
    scores = (random.normal(size=60) + positive).round(1)
    found = figure(scores, positive, weights)
    assert found.value == pytest.approx(reference(positive, scores, sample_weight=weights))
    nudged = [figure(scores, positive, weights * (1 + 1e-6 * row)).value for row in np.eye(60)]
    assert found.influence == pytest.approx((np.array(nudged) - found.value) / 1e-6, abs=1e-6)


@pytest.mark.parametrize("days", [3, 12, 60])
@pytest.mark.parametrize(("by_day", "by_id"), [(0, 0), (1, 0), (0, 1), (0.3, 1)])
def test_the_interval_covers_when_days_and_ids_are_not_independent(days, by_day, by_id):
    random, trials = np.random.default_rng(days), 2000
    day, ids = np.repeat(np.arange(days), 50), np.tile(np.arange(50), days)
    clusters, misses = paired.Clusters(day, ids, training_rows=np.inf), 0
    for _ in range(trials):
        shocks = by_day * random.normal(size=days)[day] + by_id * random.normal(size=50)[ids]
        found = paired.mean(shocks + random.normal(size=len(day)), np.ones(len(day)))
        misses += abs(found.value) > clusters.margin(found.influence, 0.9)
    assert misses / trials < 0.13
    assert days == 3 or misses / trials > 0.03
