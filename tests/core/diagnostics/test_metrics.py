import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

from nbpipeline.core.diagnostics.metrics import loss_gap, quality
from nbpipeline.core.results import Quality

CLASSES = ("no", "yes")


def both(probability):
    return np.column_stack([1 - probability, probability])


def names(truth):
    return pa.array(np.where(truth, "yes", "no"), pa.string())


def judged(truth, probability, weights=None):
    predicted = (probability > 0.5).astype(int)
    rates = np.array([0.7, 0.3])
    return quality(CLASSES, "yes", names(truth), both(probability), predicted, rates, weights)


@pytest.mark.parametrize("seed", range(4))
def test_the_figures_are_scikit_learns_with_ties_and_weights(seed):
    random = np.random.default_rng(seed)
    probability = random.uniform(0.06, 0.94, 500).round(1)
    truth, weights = random.random(500) < probability, random.integers(0, 4, 500) / 2
    found = judged(truth, probability, weights)
    for figure, peer in (
        (found.auc, metrics.roc_auc_score),
        (found.average_precision, metrics.average_precision_score),
        (found.log_loss, metrics.log_loss),
    ):
        assert figure == pytest.approx(peer(truth, probability, sample_weight=weights))
    base = metrics.log_loss(truth, np.full(500, 0.3), sample_weight=weights)
    assert found.base_log_loss == pytest.approx(base)
    confusion = metrics.confusion_matrix(truth, probability > 0.5, sample_weight=weights > 0)
    assert_allclose(found.confusion, confusion)
    assert found.actual_rate == pytest.approx(np.average(truth, weights=weights))
    assert found.predicted_rate == pytest.approx(np.average(probability, weights=weights))


def test_several_classes_are_each_judged_against_the_rest():
    random = np.random.default_rng(0)
    probabilities = random.dirichlet([1, 1, 1], 300)
    labels = np.array([random.choice(list("abc"), p=row) for row in probabilities])
    predicted = probabilities.argmax(axis=1)
    found = quality("abc", None, pa.array(labels), probabilities, predicted, np.full(3, 1 / 3))
    assert found.auc == pytest.approx(
        metrics.roc_auc_score(labels, probabilities, multi_class="ovr")
    )


def test_the_z_of_the_auc_counts_rows_not_their_weight():
    random = np.random.default_rng(0)
    probability = random.random(200)
    truth = random.random(200) < probability / 2
    test = stats.mannwhitneyu(probability[truth], probability[~truth], False, "greater")
    for weights in None, np.where(truth, 1.0, 500.0):
        assert judged(truth, probability, weights).auc_z == pytest.approx(
            stats.norm.isf(test.pvalue)
        )


def test_the_curves_are_short_and_true():
    random = np.random.default_rng(0)
    probability = random.beta(1, 6, 50_000)
    found = judged(random.random(50_000) < probability, probability)
    curves = found.curves
    assert (curves.roc[0], curves.roc[-1], curves.lift[-1]) == ((0, 0), (1, 1), (1, 1))
    assert len(curves.roc) <= 101
    assert metrics.auc(*np.transpose(curves.roc)) == pytest.approx(found.auc, abs=1e-3)
    assert curves.precision_recall[-1] == pytest.approx((1, found.actual_rate))
    assert_allclose(*np.transpose(curves.calibration), atol=0.02)
    assert Quality.model_validate_json(found.model_dump_json()) == found


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [0, 5])
def test_one_class_or_none_has_no_ranking(rows):
    found = judged(np.zeros(rows, bool), np.full(rows, 0.2))
    assert (found.rows, found.auc, found.curves.roc) == (rows, None, ())


def test_a_label_that_the_model_lacks_is_a_miss_at_a_finite_cost():
    labels, probabilities = pa.array(["no", "yes", "maybe"]), both(np.array([0.1, 0.9, 0.5]))
    found = quality(CLASSES, "yes", labels, probabilities, np.array([0, 1, 1]), np.full(2, 0.5))
    assert found.classes == ("no", "yes", "maybe")
    assert found.confusion[2] == (0, 1, 0)
    assert 10 < found.log_loss < found.base_log_loss < 20


def test_the_gap_between_two_models_is_a_paired_test():
    random = np.random.default_rng(0)
    good = random.uniform(0.1, 0.9, 2000)
    truth, poor = random.random(2000) < good, good + random.uniform(-0.09, 0.09, 2000)
    gap = loss_gap(CLASSES, both(poor), CLASSES[::-1], both(good)[:, ::-1], names(truth), None)
    losses = [-np.log(np.where(truth, each, 1 - each)) for each in (poor, good)]
    assert (gap.a, gap.b) == pytest.approx(np.mean(losses, axis=1))
    assert gap.z == pytest.approx(stats.ttest_rel(*losses).statistic, rel=1e-3)
    assert loss_gap(CLASSES, both(good), CLASSES, both(good), names(truth), None).z == 0


def test_each_point_of_a_curve_is_what_its_cut_off_gives():
    random = np.random.default_rng(0)
    probability = random.random(2000).round(2)
    truth = random.random(2000) < probability
    curves = judged(truth, probability, None).curves
    for cut_off, (recall, precision) in zip(curves.cut_offs, curves.precision_recall, strict=True):
        flagged = probability >= cut_off
        expected = flagged[truth].mean(), truth[flagged].mean()
        assert (recall, precision) == pytest.approx(expected, abs=1e-6)
    assert curves.ks == pytest.approx(stats.ks_2samp(probability[truth], probability[~truth])[0])
