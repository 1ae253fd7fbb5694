"""The textbook methods, held to figures worked out from the first 3,333 churn customers."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import naive_bayes
from sklearn.datasets import load_digits, load_iris

from nbpipeline import NaiveBayes
from nbpipeline.errors import ConfigError, DataError
from tests.core.tables import churn, mixed

X, y = churn()
PLANS = pd.DataFrame({"I": ["yes", "yes", "no", "no"], "V": ["yes", "no", "yes", "no"]})
CUSTOMER = pd.DataFrame({"I": ["yes"], "V": ["yes"], "T": [800.0]})
NAIVE = [0.29225410, 0.46588657, 0.06787235, 0.13330521]
JOINT = [0.39130435, 0.43722944, 0.05301205, 0.13853211]
NAIVE_BALANCED = [0.70901317, 0.83731596, 0.30052830, 0.47577201]
JOINT_BALANCED = [0.79137357, 0.82092745, 0.24829815, 0.48688350]


def textbook(columns="IV", **settings):
    settings = {"method": "textbook", "transform": "none", "smoothing": 0, **settings}
    return NaiveBayes(**settings).fit(X[list(columns)], y)


def churn_chance(model, rows=PLANS):
    return model.predict_proba(rows)[:, 1]


def test_prior_and_likelihoods():
    model = textbook().model_
    assert np.exp(model.prior[1]) == pytest.approx(483 / 3333)
    international, voice_mail = (np.exp(term.values[1]) for term in model.terms)
    assert international == pytest.approx([186 / 2850, 137 / 483])
    assert voice_mail == pytest.approx([842 / 2850, 80 / 483])


def test_log_posterior_odds_hold_the_prior_once():
    parts = textbook().explain(PLANS, base=10).iloc[0]
    expected = {"prior": np.log10(483 / 2850), "I": 0.63810535, "V": -0.25132438}
    assert parts.to_dict() == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, NAIVE),
        ({"joint": "all"}, JOINT),
        ({"joint": [["V", "I"]]}, JOINT),
        ({"priors": [0.5, 0.5]}, NAIVE_BALANCED),
        ({"priors": {"yes": 0.5, "no": 0.5}, "joint": "all"}, JOINT_BALANCED),
        ({"balance": "weights"}, NAIVE),
    ],
)
def test_posteriors_of_the_two_plans(settings, expected):
    assert churn_chance(textbook(**settings)) == pytest.approx(expected, abs=1e-8)


def test_joint_cells_hold_the_rows():
    counts = textbook(joint="all").summary_.joints["I", "V"].weights
    assert sorted(counts.tolist()) == [[56, 36], [130, 101], [786, 44], [1878, 302]]


@pytest.mark.parametrize("joint", [(), "all"])
@pytest.mark.parametrize("balance", ["weights", "oversample", "undersample"])
def test_only_once_balanced_are_international_members_predicted_to_churn(joint, balance):
    assert textbook(joint=joint).predict(PLANS).tolist() == ["no"] * 4
    assert textbook(joint=joint, balance=balance).predict(PLANS[:3]).tolist() == [
        "yes",
        "yes",
        "no",
    ]


def test_balanced_odds_are_the_true_odds_times_the_decision_weights():
    model = textbook(balance="weights")
    raised = model.predict_proba(PLANS) * model.model_.decision_weights
    assert raised[:, 1] / raised.sum(axis=1) == pytest.approx(NAIVE_BALANCED, abs=1e-8)
    assert model.predict(PLANS).tolist() == ["yes", "yes", "no", "no"]


@pytest.mark.parametrize(
    ("smoothing", "expected"),
    [({"m": 1}, 0.0010330579), ({"m": 2, "p": 0.1}, 0.2 / 485), (1, 1 / 485), (0, 0)],
)
def test_an_empty_cell_among_churners(smoothing, expected):
    frame = pd.DataFrame({"loyal": np.where((y == "no") & (X["V"] == "yes"), "yes", "no")})
    model = NaiveBayes(method="textbook", smoothing=smoothing).fit(frame, y)
    assert np.exp(model.model_.terms[0].values[1, 1]) == pytest.approx(expected, abs=1e-10)
    assert np.isfinite(model.explain(frame)).all(axis=None)


def test_normal_densities():
    model = textbook("IVT", features={"I": "categorical", "T": "gaussian"})
    minutes = model.model_.terms[2]
    assert minutes.centre == pytest.approx([584.511123, 635.255901], abs=1e-6)
    assert np.sqrt(-0.5 / minutes.quadratic) == pytest.approx([83.746370, 110.615804], abs=1e-6)
    assert churn_chance(model, CUSTOMER) == pytest.approx([0.73859192], abs=1e-8)


def test_closed_window():
    model = textbook("IVT", features={"T": {"window": 2}})
    assert np.exp(model.explain(CUSTOMER).sum(axis=1)[0]) == pytest.approx(7.30974508, abs=1e-8)
    found = model.window_stability("T", 800, [2, 5, 10])
    assert found.rows == ((1, 3), (3, 8), (5, 15))
    assert found.stable
    assert not model.window_stability("T", 800, [2, 200]).stable
    assert "widens from 2 to 10" in model.describe().loc["T", "note"]


def test_a_window_is_closed_at_both_ends_and_says_nothing_when_empty():
    frame = pd.DataFrame({"x": [0.1 + 0.2, 0.7 - 0.4, 0.1, 5.0]})
    model = NaiveBayes("textbook", features={"x": {"window": 0.1}}, smoothing=0)
    model.fit(frame, [1, 1, 0, 0])
    rows = pd.DataFrame({"x": [0.2, 0.4, 0.0, 0.41, 99]})
    assert churn_chance(model, rows) == pytest.approx([2 / 3, 1, 0, 0.5, 0.5])


def test_independence_and_normality_checks():
    found = {each.label: each.p_value for each in textbook().dependence()}
    assert found == pytest.approx({"yes": 0.00030184, "no": 0.8616}, rel=1e-4)
    normality = {each.label: each.p_value for each in textbook("T").transforms_["T"].before}
    assert normality == pytest.approx({"yes": 4.8e-7, "no": 1.3e-4}, rel=0.05)


@pytest.mark.parametrize(
    ("name", "function"), [("log", np.log), ("sqrt", np.sqrt), ("reciprocal", np.reciprocal)]
)
def test_a_named_transform_is_the_gaussian_of_the_transformed_rows(name, function):
    values = function(X[["T"]])
    expected = naive_bayes.GaussianNB(var_smoothing=0).fit(values, y).predict_proba(values)
    assert textbook("T", transform=name).predict_proba(X) == pytest.approx(expected, abs=1e-6)


def test_auto_falls_back_on_the_empirical_likelihood():
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 4000)
    two_humps = random.normal(np.where(labels, random.choice([-2, 2], 4000), 0))
    frame = pd.DataFrame({"humps": two_humps, "skewed": np.exp(random.normal(labels))})
    model = NaiveBayes(method="textbook").fit(frame, labels)
    assert model.describe()["likelihood"].to_dict() == {"humps": "empirical", "skewed": "gaussian"}
    points = np.array([-1.5, 0, 1.5])
    evidence = model.explain(pd.DataFrame({"humps": points, "skewed": 1.0}))["humps"]
    humps = (stats.norm.pdf(points, 2) + stats.norm.pdf(points, -2)) / 2
    assert evidence.to_numpy() == pytest.approx(np.log(humps / stats.norm.pdf(points)), abs=0.3)


@pytest.mark.parametrize("family", ["multinomial", "complement", "bernoulli"])
@pytest.mark.parametrize("one_hot", [False, True])
def test_a_counting_family_matches_scikit_learn_with_row_weights(family, one_hot):
    counts, digits = load_digits(return_X_y=True, as_frame=True)
    frame = counts.iloc[:, 18:22].astype(str) if one_hot else counts
    kinds = dict.fromkeys(frame, "category" if one_hot else "number")
    weights = np.random.default_rng(0).random(len(digits))
    ours = NaiveBayes(family, features=kinds).fit(frame, digits, weights)
    matrix = pd.get_dummies(frame)
    theirs = getattr(naive_bayes, f"{family.title()}NB")().fit(matrix, digits, weights)
    np.testing.assert_allclose(ours.predict_proba(frame), theirs.predict_proba(matrix), atol=1e-9)


def test_the_gaussian_and_categorical_families_match_scikit_learn():
    sizes, species = load_iris(return_X_y=True)
    for ours, theirs, rows in (
        (NaiveBayes("gaussian", transform="none"), naive_bayes.GaussianNB(var_smoothing=0), sizes),
        (
            NaiveBayes("categorical", smoothing=0),
            naive_bayes.CategoricalNB(alpha=1e-20),
            sizes // 1,
        ),
    ):
        expected = theirs.fit(rows, species).predict_proba(rows)
        np.testing.assert_allclose(ours.fit(rows, species).predict_proba(rows), expected, atol=1e-9)


@pytest.mark.parametrize("method", ["textbook", "default"])
def test_a_table_of_frequencies_equals_its_rows(method):
    counted = X[["I", "V"]].assign(y=y).value_counts().reset_index()
    model = NaiveBayes(method).fit(counted[["I", "V"]], counted["y"], counted["count"])
    expected = churn_chance(NaiveBayes(method).fit(X[["I", "V"]], y))
    assert churn_chance(model) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("method", ["textbook", "default"])
@pytest.mark.parametrize(
    "feature",
    [
        "gaussian",
        "empirical",
        "bernoulli",
        {"window": 1},
        {"type": "number", "likelihood": "categorical"},
    ],
)
def test_each_likelihood_serves_under_either_method(method, feature):
    frame, labels = mixed(3000)
    model = NaiveBayes(method, features={"calls": feature}).fit(frame[["calls"]], labels)
    few, many = churn_chance(model, pd.DataFrame({"calls": [0, 6]}))
    assert few < labels.mean() < many
    wanted = model.features_["calls"].likelihood
    assert model.describe()["likelihood"].tolist() == [wanted]


def test_a_joint_whose_cells_would_explode_is_refused():
    sizes, digits = load_digits(return_X_y=True)
    with pytest.raises(ConfigError, match="too many cells"):
        NaiveBayes("textbook", joint="all").fit(sizes, digits)


def test_counts_cannot_be_negative():
    with pytest.raises(DataError, match="'T' goes down to -"):
        NaiveBayes("multinomial").fit(X[["T"]] - 500, y)
