import re

import numpy as np
import pyarrow as pa
import pytest

from nbpipeline.core.diagnostics.drift import DriftCounts, DriftReference
from nbpipeline.core.learners.fitting import train
from nbpipeline.core.settings import Recipe
from nbpipeline.core.summary import Summary

PLANS = np.array(["basic", "plus", "pro"])
SHOPS = np.array([f"shop {number}" for number in range(3000)])
WORDS = np.array(["please", "call", "me", "about", "the", "bill", "thanks", "win", "cash", "now"])


def draw(rng, rows):
    """40 columns. The score rests on x0 to x3, `minutes` and `plan`; the others are noise."""
    columns = {f"x{index}": rng.standard_normal(rows) for index in range(34)}
    plan = rng.choice(3, rows, p=[0.6, 0.3, 0.1])
    columns |= {
        "minutes": rng.lognormal(5, 0.5, rows),
        "calls": rng.poisson(2, rows).astype(float),
        "refund": np.where(rng.random(rows) < 0.85, 0, rng.lognormal(3, 0.5, rows)),
        "income": np.where(rng.random(rows) < 0.7, np.nan, rng.normal(50, 10, rows)),
        "plan": pa.DictionaryArray.from_arrays(plan, PLANS),
        "shop": pa.DictionaryArray.from_arrays(rng.integers(0, len(SHOPS), rows), SHOPS),
    }
    signal = sum(columns[f"x{index}"] * pull for index, pull in enumerate([1, 0.8, 0.6, 0.4]))
    log_odds = signal + np.log(columns["minutes"]) + 0.7 * plan - 8
    return pa.table(columns), rng.random(rows) < 1 / (1 + np.exp(-log_odds))


def replaced(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values))


class Monitor:
    """A model and its reference, from days of (table, outcomes)."""

    def __init__(self, days, *, swings=False, weights=None):
        kinds = {
            field.name: "number" if field.type == pa.float64() else "category"
            for field in days[0][0].schema
        }
        recipe = Recipe(
            features=kinds | {"note": "text"} if "note" in kinds else kinds, positive="1"
        )
        summaries = [
            Summary.of(table, pa.array(y.astype(int).astype(str)), recipe, weights=weights)
            for table, y in days
        ]
        summary = Summary.merge(summaries)
        self.model = train(summary, recipe)
        self.reference = DriftReference.of(summary, self.model, summaries if swings else ())

    def count(self, table):
        return self.reference.count(table, self.model.score(table, reasons=0).log_odds)

    def alerts(self, table):
        drifts = self.reference.measure(self.count(table))
        return {drift.column: drift.description for drift in drifts if drift.alert}

    def column_alerts(self, table):
        return {column: words for column, words in self.alerts(table).items() if column}


@pytest.fixture(scope="module")
def monitor():
    return Monitor([draw(np.random.default_rng(0), 20_000)])


@pytest.fixture(scope="module")
def day():
    return draw(np.random.default_rng(1), 5000)[0]


@pytest.mark.parametrize("rows", [50, 5000])
def test_days_without_drift_hardly_ever_alert(monitor, rows):
    rng = np.random.default_rng(rows)
    assert sum(bool(monitor.alerts(draw(rng, rows)[0])) for _ in range(200)) <= 4


def test_large_days_without_drift_hardly_ever_alert(monitor):
    # Drawing 200 such days takes minutes, so each is ten of forty counted blocks.
    rng = np.random.default_rng(2)
    blocks = [monitor.count(draw(rng, 20_000)[0]) for _ in range(40)]
    days = (DriftCounts.merge(blocks[at] for at in rng.permutation(40)[:10]) for _ in range(200))
    assert sum(any(each.alert for each in monitor.reference.measure(day)) for day in days) <= 4


def test_a_small_training_set_does_not_make_large_days_alert():
    rng = np.random.default_rng(3)
    assert Monitor([draw(rng, 300)]).column_alerts(draw(rng, 50_000)[0]) == {}


@pytest.mark.parametrize(("column", "shift"), [("x0", 0.5), ("x1", -0.5), ("x3", 0.5)])
def test_half_a_deviation_in_an_important_column_is_named(monitor, day, column, shift):
    alerts = monitor.column_alerts(replaced(day, column, day[column].to_numpy() + shift))
    assert list(alerts) == [column]
    assert alerts[column].startswith(f"{column} has moved {'up' if shift > 0 else 'down'}")


def test_the_same_shift_in_a_column_that_the_score_ignores_is_no_alert(monitor, day):
    assert monitor.alerts(replaced(day, "x20", day["x20"].to_numpy() + 0.5)) == {}


@pytest.mark.parametrize("column", ["x0", "x20", "income", "refund", "plan", "shop"])
@pytest.mark.parametrize("rows", [200, 5000])
def test_any_column_gone_null_is_named(monitor, day, column, rows):
    blank = pa.nulls(len(day), day[column].type)
    alerts = monitor.column_alerts(replaced(day, column, blank)[:rows])
    assert list(alerts) == [column]
    assert alerts[column].startswith(f"{column} is missing in 100% of rows")


@pytest.mark.parametrize(
    ("column", "factor", "words"),
    [
        ("minutes", 60, r"about (59|60|61) times"),
        ("minutes", 1.6, r"about 1\.6 times"),
        ("x0", 0.001, r"about 1/(9\d0|1,[01]00) of"),
        ("x20", 100, r"about (9\d|1[01]0) times"),
        ("refund", 100, r"about (9\d|1[01]0) times"),
        ("income", 1000, r"about (9\d0|1,000) times"),
    ],
)
def test_a_change_of_units_is_named(monitor, day, column, factor, words):
    alerts = monitor.column_alerts(replaced(day, column, day[column].to_numpy() * factor))
    assert list(alerts) == [column]
    assert re.search(f"{words} its size in training. Its units may have changed", alerts[column])


def test_other_causes_are_told_apart(monitor, day):
    def words(column, values):
        return monitor.alerts(replaced(day, column, values))[column]

    plans = day["plan"].to_pylist()
    assert "new or rare values, such as 'BASIC'" in words("plan", [p.upper() for p in plans])
    assert "plan is 'pro' in 100% of rows" in words("plan", ["pro"] * len(day))
    assert "may be stuck" in words("x0", np.zeros(len(day)))
    assert "filled with a default" in words(
        "income", np.nan_to_num(day["income"].to_pylist(), nan=50)
    )


def test_a_move_of_the_score_is_reported_without_a_column(monitor, day):
    shifted = replaced(day, "x0", day["x0"].to_numpy() + 1)
    assert monitor.alerts(shifted)[None].startswith("The scores have moved")


def test_counts_merge_and_survive_json(monitor, day):
    day = replaced(day, "minutes", day["minutes"].to_numpy() * 60)
    parts = [monitor.count(day[start : start + 1700]) for start in (0, 1700, 3400, 5100)]
    merged = DriftCounts.merge(
        DriftCounts.model_validate_json(part.model_dump_json()) for part in parts
    )
    stored = DriftReference.from_json(monitor.reference.to_json())
    assert stored.measure(merged) == monitor.reference.measure(monitor.count(day))
    assert len(stored.measure(merged)) == 41
    assert stored.measure(parts[-1]) == stored.measure(DriftCounts.merge([])) == ()


def test_row_weights_do_not_look_like_drift():
    rng = np.random.default_rng(4)
    table, y = draw(rng, 4000)
    weights = np.exp(table["x0"].to_numpy())
    assert Monitor([(table, y)], weights=weights).alerts(draw(rng, 4000)[0]) == {}


def test_constant_and_empty_columns_are_quiet_until_they_change():
    rng = np.random.default_rng(5)
    x = rng.standard_normal(1000)
    blank = {"empty": np.full(1000, np.nan), "none": pa.nulls(1000, pa.string())}
    table = pa.table({"x": x, "flat": np.ones(1000), **blank})
    monitor = Monitor([(table, x > 1)])
    assert monitor.alerts(table) == {}
    changed = pa.table({"x": x, "flat": x * 1e300, "empty": x, "none": ["a"] * 1000})
    assert set(monitor.alerts(changed)) == {"flat", "empty", "none"}


def test_a_column_that_swings_every_day_alerts_only_when_it_breaks():
    rng = np.random.default_rng(6)

    def one_day(number):
        x, weekday = rng.standard_normal(1000), number % 7
        table = pa.table({"x": x, "weekday": [str(weekday)] * 1000})
        return table, x + weekday / 3 + rng.standard_normal(1000) > 2

    days, (today, _) = [one_day(number) for number in range(14)], one_day(14)
    assert "weekday" in Monitor(days).alerts(today)
    monitor = Monitor(days, swings=True)
    assert monitor.alerts(today) == {}
    assert "weekday" in monitor.alerts(replaced(today, "weekday", ["Mon"] * 1000))
    assert "x" in monitor.alerts(replaced(today, "x", today["x"].to_numpy() + 0.5))


def test_one_broken_training_day_does_not_hide_the_next():
    rng = np.random.default_rng(7)
    days = [draw(rng, 500) for _ in range(7)]
    broken = replaced(days[-1][0], "x0", np.full(500, np.nan))
    assert "x0" in Monitor([*days[:-1], (broken, days[-1][1])], swings=True).alerts(broken)


def test_text_is_watched():
    rng = np.random.default_rng(8)

    def notes(rows):
        return [" ".join(rng.choice(WORDS, rng.integers(2, 12))) for _ in range(rows)]

    known = notes(3000)
    monitor = Monitor([(pa.table({"note": known}), np.array(["cash" in note for note in known]))])

    def words(texts):
        return monitor.alerts(pa.table({"note": pa.array(texts, pa.string())})).get("note")

    today = notes(1000)
    assert words(today) is None
    assert "cut off" in words([note[:10] for note in today])
    assert "language" in words(["發票" + note[2:] for note in today])
    assert "missing in 100%" in words([None] * 1000)


def test_absurd_values_and_tiny_training_sets_break_nothing():
    table = pa.table({"x": [1.0, 2.0]})
    monitor = Monitor([(table, np.array([False, True]))], swings=True)
    huge = [monitor.count(pa.table({"x": [sign * 1.7e308] * 2})) for sign in (1, -1)]
    drifts = monitor.reference.measure(DriftCounts.merge(huge))
    assert [drift.alert for drift in drifts] == [False, False]


def test_a_text_models_milder_scores_on_new_rows_are_not_drift():
    rng = np.random.default_rng(9)

    def messages(rows):
        spam = rng.random(rows) < 0.4
        words = rng.integers(0, 4000, (rows, 8)) + 2500 * spam[:, None]
        spelt = [" ".join("".join(chr(97 + int(d)) for d in str(n)) for n in row) for row in words]
        return pa.table({"note": spelt}), spam

    monitor = Monitor([messages(2000)])
    drifts = monitor.reference.measure(monitor.count(messages(5000)[0]))
    (score,) = (drift for drift in drifts if drift.column is None)
    assert 0.1 < score.distance < score.threshold


@pytest.mark.parametrize("common", [0, 0.4])
def test_levels_too_many_to_count_are_not_drift_in_the_rows_that_were_learnt(common):
    rng = np.random.default_rng(10)
    cards, x = rng.integers(0, 400_000, 800_000), rng.standard_normal(800_000)
    cards[rng.random(len(x)) < common] %= 500
    log_odds = x + 1.5 * rng.standard_normal(400_000)[cards] - 2
    table = pa.table({"x": x, "card": pa.array(cards).cast(pa.string())})
    monitor = Monitor([(table, rng.random(len(x)) < 1 / (1 + np.exp(-log_odds)))])
    assert not monitor.alerts(table)


@pytest.mark.parametrize(("rows", "levels"), [(800, 300), (800, 700), (300, 60), (3000, 900)])
def test_rare_levels_are_not_drift_in_the_training_rows_or_in_new_ones(rows, levels):
    rng = np.random.default_rng(levels)

    def one_day():
        x, town = rng.standard_normal(rows), rng.integers(0, levels, rows)
        log_odds = x + np.sin(town)
        return pa.table({"x": x, "town": town.astype(str)}), rng.logistic(size=rows) < log_odds

    first = one_day()
    monitor = Monitor([first])
    assert monitor.alerts(first[0]) == monitor.alerts(one_day()[0]) == {}


@pytest.mark.parametrize("learnt_days", [2, 10, 31, 45])
def test_a_calendar_column_without_signal_alerts_only_when_it_goes_missing(learnt_days):
    rng = np.random.default_rng(learnt_days)

    def one_day(number):
        x = rng.standard_normal(500)
        parts = {"weekday": str(number % 7), "month": str(number // 31), "day": float(number)}
        table = pa.table({"x": x} | {name: [value] * 500 for name, value in parts.items()})
        return table, rng.logistic(size=500) < 2 * x

    monitor = Monitor([one_day(number) for number in range(learnt_days)], swings=True)
    for number in range(learnt_days, learnt_days + 20):
        assert monitor.alerts(today := one_day(number)[0]) == {}
    assert "missing" in monitor.alerts(replaced(today, "day", [np.nan] * 500))["day"]


def test_a_number_that_grows_with_time_is_not_drift_but_one_that_jumps_is():
    rng = np.random.default_rng(0)
    joined = rng.exponential(10, 1000)

    def one_day(number):
        x = rng.standard_normal(1000)
        table = pa.table(
            {"x": x, "tenure": number + 100 - joined, "steady": rng.normal(9, 1, 1000)}
        )
        return table, rng.logistic(size=1000) < 2 * x

    monitor = Monitor([one_day(number) for number in range(60)], swings=True)
    assert monitor.alerts(later := one_day(90)[0]) == {}
    assert list(monitor.alerts(replaced(later, "steady", rng.normal(90, 1, 1000)))) == ["steady"]
