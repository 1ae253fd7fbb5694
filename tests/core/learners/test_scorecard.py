import json
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import log_loss, roc_auc_score

from nbpipeline import NaiveBayes
from nbpipeline.core.learners.scorecard.coarse_classing import best_runs
from nbpipeline.errors import ConfigError
from tests.pipelines import Project, day


def loans(rows=6000, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "income": random.lognormal(8, 0.6, rows),
            "age": random.integers(18, 80, rows),
            "late": random.poisson(0.4, rows),
            "change": random.normal(0, 0.01, rows).round(4),
            "job": random.choice([f"job {n}" for n in range(30)], rows),
        }
    )
    log_odds = 9 - 1.4 * np.log(frame["income"]) + ((frame["age"] - 50) / 25) ** 2
    log_odds += 0.7 * frame["late"] + 0.8 * frame["job"].str.endswith(("1", "2", "3"))
    frame.loc[random.random(rows) < 0.05, "income"] = np.nan
    frame.loc[random.random(rows) < 0.03, "job"] = None
    frame.loc[:2, "job"] = "=rare"
    frame.loc[frame.index % 40 == 0, "late"] = -7
    return frame, np.where(random.random(rows) < expit(log_odds), "bad", "good"), log_odds


def fitted(frame, labels, **options):
    features = {"late": {"special": [-7]}} | options.pop("features", {})
    return NaiveBayes("scorecard", positive="bad", features=features, **options).fit(frame, labels)


def lines_of(card, frame):
    """Each row's line of the card for each column, found as a reader of the file would."""
    for column, lines in card[1:].groupby("column"):
        values, found = frame[column], pd.Series(-1, frame.index)
        for at, line in lines.iterrows():
            if line["bin"] == "(missing)":
                inside = values.isna()
            elif line["bin"] == "(any other value)":
                inside = found < 0
            elif isinstance(line["values"], str):
                inside = values.astype(str).isin(json.loads(line["values"]))
            else:
                inside = values.notna() & ~(values < line["lower"]) & ~(values >= line["upper"])
            found[inside] = at
        yield found


def points_by_hand(card, frame):
    return card["points"][0] + sum(card["points"][at].to_numpy() for at in lines_of(card, frame))


@pytest.mark.parametrize(
    "scale", [{}, {"points": 1000, "odds": 1, "points_to_double": 7.5, "bins": 3}]
)
def test_the_cards_points_add_up_to_the_score(scale):
    frame, labels, _ = loans()
    model = fitted(frame, labels, scorecard=scale)
    new = loans(500, seed=1)[0]
    new.loc[3:6, ["income", "age", "job"]] = [[1e9, -5, "new"], [0, 200, "job 1"]] * 2
    new.loc[7, "change"] = np.nan
    card, points = model.card(), model.points(new)
    assert points.tolist() == points_by_hand(card, new).tolist()
    scale = {"points": 600, "odds": 50, "points_to_double": 20, "bins": 8} | scale
    odds = scale["odds"] * 2 ** ((points - scale["points"]) / scale["points_to_double"])
    np.testing.assert_allclose(model.predict_proba(new)[:, 0], 1 / (1 + odds), rtol=1e-12)
    ordinary = card[~card["bin"].str.match(r"\(missing|\(any other|exactly")]
    assert 2 < ordinary.groupby("column").size().max() <= scale["bins"]
    assert [term.columns for term in model.model_.terms] == [(name,) for name in frame]


@pytest.mark.parametrize("balance", [None, "weights"])
def test_the_counts_are_exact_and_the_edges_round(balance):
    frame, labels, _ = loans()
    card = fitted(frame, labels, balance=balance).card()
    for found in lines_of(card, frame):
        counts = pd.crosstab(found, labels)
        lines = card.loc[counts.index]
        assert lines[["positives", "negatives"]].to_numpy().tolist() == counts.to_numpy().tolist()
        shares, mixed = counts / counts.sum(), counts.all(axis=1)
        evidence = np.log(shares["good"][mixed] / shares["bad"][mixed])
        np.testing.assert_allclose(lines["weight_of_evidence"][mixed], evidence)
        information = (shares["good"] - shares["bad"])[mixed] * evidence
        np.testing.assert_allclose(lines["information_value"][mixed], information)
    assert all(edge == float(f"{edge:.3g}") for edge in card["lower"].dropna())


@pytest.mark.parametrize("balance", [None, "undersample", "oversample"])
def test_it_ranks_nearly_as_well_as_the_truth_and_is_calibrated(balance):
    model = fitted(*loans()[:2], balance=balance)
    frame, labels, truth = loans(20_000, seed=2)
    probability, bad = model.predict_proba(frame)[:, 0], labels == "bad"
    assert roc_auc_score(bad, probability) > roc_auc_score(bad, truth) - 0.025
    assert probability.mean() == pytest.approx(bad.mean(), abs=0.015)
    assert np.polyfit(logit(probability), truth, 1)[0] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(("direction", "sign"), [("increasing", -1), ("decreasing", 1)])
def test_points_are_monotone_where_asked(direction, sign):
    frame, labels, _ = loans()

    def steps(**features):
        card = fitted(frame, labels, features=features).card()
        return np.diff(card["points"][(card["column"] == "age") & (card["bin"] != "(missing)")])

    assert steps().min() < 0 < steps().max()
    assert set(np.sign(steps(age={"monotone": direction}))) == {sign}


def test_the_runs_are_the_best_of_all_cuts():
    random = np.random.default_rng(3)
    for _ in range(30):
        effects, curvatures = random.normal(size=8), random.uniform(1, 5, 8)
        price = random.uniform(0, 2)

        def loss(runs, effects=effects, curvatures=curvatures, price=price):
            means = np.bincount(runs, curvatures * effects) / np.bincount(runs, curvatures)
            return curvatures @ (effects - means[runs]) ** 2 / 2 + price * (runs[-1] + 1)

        cuts = [cut for count in range(4) for cut in combinations(range(1, 8), count)]
        best = min(loss(np.searchsorted(cut, np.arange(8), "right")) for cut in cuts)
        found = best_runs(effects, curvatures, np.ones(8), 4, price)
        assert loss(found) == pytest.approx(best)


@pytest.mark.parametrize("copies", [8, 30])
def test_copies_of_a_column_do_not_make_the_fit_overshoot(copies):
    frame, labels, _ = loans()
    copied = frame.assign(**{f"late {n}": frame["late"] > 0 for n in range(copies)})
    copied = copied.assign(**{f"income {n}": frame["income"] for n in range(copies)})
    losses = [log_loss(labels, fitted(X, labels).predict_proba(X)) for X in (frame, copied)]
    assert losses[1] < losses[0] + 0.01


def test_odd_columns_and_a_perfect_one_give_finite_points():
    random = np.random.default_rng(4)
    bad = random.random(400) < 0.3
    frame = pd.DataFrame(
        {
            "empty": np.nan,
            "constant": 3.0,
            "huge": random.choice([-1e300, 0, 5e-324, 1e300], 400),
            "id": [f"row {n}" for n in range(400)],
            "leak": bad + random.random(400) / 2,
        }
    )
    features = {"empty": "number", "constant": "number", "huge": "number", "id": "category"}
    model = NaiveBayes("scorecard", features=features).fit(frame, bad)
    card = model.card()
    assert not card["points"][card["column"].isin(["empty", "constant", "id"])].any()
    assert (model.predict(frame) == bad).mean() > 0.97
    edges = card[["lower", "upper"]][card["column"] == "leak"][:-1].to_numpy()
    assert all(below[1] == above[0] for below, above in pairwise(edges))


def test_it_learns_in_batches_and_survives_saving(tmp_path):
    frame, labels, _ = loans()
    whole = fitted(frame, labels)
    halves = fitted(frame[3000:], labels[3000:]).partial_fit(frame[:3000], labels[:3000])
    halves.save(tmp_path / "card.npz")
    pd.testing.assert_frame_equal(NaiveBayes.load(tmp_path / "card.npz").card(), whole.card())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"joint": [["age", "job"]]}, "no joint terms"),
        ({"features": {"job": "text"}}, "text column 'job'"),
        ({"features": {"age": "gaussian"}}, "drop its gaussian likelihood"),
        ({"scorecard": {"bins": 1}}, "scorecard.bins"),
    ],
)
def test_what_a_card_cannot_hold_is_refused(options, words):
    with pytest.raises(ConfigError, match=words):
        fitted(*loans(300)[:2], **options)


def test_the_exported_card_gives_the_published_points(tmp_path):
    project, out = Project(tmp_path), tmp_path / "card.csv"
    project.run(7)
    assert "is not a scorecard" in project.command("export", "--scorecard", "-o", out).text
    project.configure(model={"method": "scorecard"}, gate={"tolerance": 0.2})
    project.run(8)
    assert project.command("export", "--scorecard", "-o", out).code == 0
    rows = project.frame[project.frame["paid_on"] == day(8)]
    by_hand = points_by_hand(pd.read_csv(out), rows)
    assert project.scores(8)["points"].tolist() == by_hand.tolist()
    assert len(set(by_hand)) > 30
