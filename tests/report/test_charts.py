import math
from datetime import date

import numpy as np
import pytest

from nbpipeline.config.calendar import Calendar, days_from
from nbpipeline.core.results import Curves, Quality
from nbpipeline.report import calendar, wording
from nbpipeline.report.charts import Axis, Chart, Series
from nbpipeline.report.estimates import estimated_figures
from nbpipeline.report.trends import quality_charts
from nbpipeline.store.records import DayQuality

UNIT = Axis(0, 1, ())


def test_an_axis_holds_its_values_between_a_few_distinct_ticks_at_any_scale():
    random = np.random.default_rng(0)
    for _ in range(500):
        scale = 10 ** random.uniform(-12, 12)
        values = scale * (random.normal(size=4) + random.choice([0, 300, 2e7]))
        axis = Axis.covering(values.tolist())
        assert axis.low <= values.min() <= values.max() <= axis.high
        assert 2 <= len(axis.ticks) <= 7
        assert len({label for _, label in axis.ticks}) == len(axis.ticks)


@pytest.mark.parametrize(
    "values", [[], [None], [0, 0], [5, 5], [-2], [math.nan, math.inf, 1], [-1.7e308, 1.7e308]]
)
def test_an_axis_can_be_made_of_anything(values):
    axis = Axis.covering(values)
    assert axis.low < axis.high
    assert (axis.place(axis.low), axis.place(axis.high)) == (0, 100)


def test_a_line_rises_up_the_page_and_breaks_where_a_value_is_missing():
    line = Series("", [(0, 0), (0.25, 0.5), (0.5, None), (0.75, math.nan), (1, 1)])
    assert Chart("", "", UNIT, UNIT, [line]).path(line) == "M0 100L25 50M100 0"


def test_a_lone_point_of_a_long_line_is_marked():
    line = Series("", [*[(0, 0)] * 50, (0.5, None), (1, 1)])
    assert Chart("", "", UNIT, UNIT, [line]).dots(line) == "M100 0h.001"


def test_every_place_on_a_chart_shows_the_nearest_tip():
    chart = Chart("", "", UNIT, UNIT, [], [(0.1, "a"), (0.3, "b"), (0.9, "c")])
    assert list(chart.bands()) == [(0, 20, "a"), (20, 40, "b"), (60, 40, "c")]


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0.0%"), (2e-7, "<0.001%"), (0.00012, "0.012%"), (0.265, "26.5%"), (0.9996, "99.960%")],
)
def test_a_rate_is_never_rounded_to_nothing_or_to_certainty(share, text):
    assert wording.percent(share) == text


def test_a_standstill_of_years_takes_two_months_of_the_calendar():
    states = dict.fromkeys(days_from(date(2013, 3, 1), date(2027, 1, 1)), "missing")
    months = calendar.months(states | {date(2013, 3, 1): "live"})
    assert list(months) == [date(2013, 3, 1), date(2013, 4, 1), date(2027, 1, 1)]
    assert months[date(2013, 3, 1)][:5] == [None] * 4 + [date(2013, 3, 1)]  # a Friday


def test_a_long_history_draws_the_weekly_mean_and_its_tips_are_in_the_charts_units():
    others = dict.fromkeys(Quality.model_fields, 1) | {"classes": (), "curves": Curves()}
    days = [
        DayQuality.model_construct(
            day=day,
            quality=Quality.model_construct(**others | {"auc": n / 100, "base_log_loss": 4}),
        )
        for n, day in enumerate(days_from(date(2024, 1, 1), date(2024, 3, 31)))
    ]
    charts = quality_charts(days, [], estimated_figures(Calendar("UTC"), [], days))
    charts = {chart.title: chart for chart in charts}
    *_, daily, weekly = charts["AUC"].series
    assert (daily.points[10][1], weekly.points[10][1]) == pytest.approx((0.10, 0.07))
    assert charts["AUC"].tips[10][1] == "11 Jan 2024\nAUC: 0.100 (7-day mean 0.070)"
    assert "Model: 25.0%" in charts["Log loss"].tips[0][1]
