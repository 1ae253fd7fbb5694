import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import average_precision_score, roc_auc_score

from nbpipeline.core.diagnostics.estimation import QualityEstimator


def estimated(probability, cut_off=0.3, batches=1):
    estimator = QualityEstimator(("no", "yes"), "yes")
    for part in np.array_split(np.asarray(probability, float), batches):
        prediction = pa.array(np.where(part >= cut_off, "yes", "no")).dictionary_encode()
        estimator.add(pa.table({"probability": part, "prediction": prediction}))
    return estimator


@pytest.mark.parametrize("centre", [-4, -1])
def test_estimates_are_the_mean_and_spread_of_labels_drawn_from_the_scores(centre):
    random = np.random.default_rng(0)
    probability = expit(random.normal(centre, 1.8, 3000))
    flagged, draws = probability >= 0.3, random.random((200, 3000)) < probability
    aucs = [roc_auc_score(labels, probability) for labels in draws]
    precisions = draws[:, flagged].mean(axis=1)
    found = estimated(probability).estimate()
    assert (found.auc, found.precision) == pytest.approx((np.mean(aucs), precisions.mean()), 0.02)
    assert found.auc_error == pytest.approx(np.std(aucs), rel=0.15)
    assert found.precision_error == pytest.approx(precisions.std(), rel=0.15)
    assert found.recall == pytest.approx(draws[:, flagged].sum() / draws.sum(), rel=0.02)
    average = np.mean([average_precision_score(labels, probability) for labels in draws[:50]])
    assert found.average_precision == pytest.approx(average, abs=0.02)


def test_batches_give_the_whole():
    probability = np.random.default_rng(0).random(1000)
    whole, parts = estimated(probability), estimated(probability, batches=7)
    assert parts.estimate().model_dump() == pytest.approx(whole.estimate().model_dump())
    assert parts.lowest_flagged == probability[probability >= 0.3].min()


def test_certain_scores_and_a_day_without_flags_have_no_figure_that_is_not_a_number():
    assert estimated([0, 0, 1]).estimate().auc == 1
    nothing = estimated([0, 0])
    assert (nothing.estimate().auc, nothing.estimate().precision) == (None, None)


def test_several_classes_give_the_mean_of_each_against_the_rest():
    random = np.random.default_rng(0)
    shares = softmax(random.normal(0, 1.5, (20_000, 3)), axis=1)
    labels = (random.random((len(shares), 1)) > shares.cumsum(axis=1)).sum(axis=1)
    estimator = QualityEstimator("abc", None)
    estimator.add(pa.table(list(shares.T), [f"probability_{label}" for label in "abc"]))
    measured = roc_auc_score(labels, shares, multi_class="ovr")
    assert estimator.estimate().auc == pytest.approx(measured, abs=0.006)
