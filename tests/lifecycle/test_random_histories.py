"""Random nights, edits, late labels, rollbacks, restatements and backfills, against a reference.

The reference keeps plain frames, and knows three rules. A day's rows are as first read. A run sees
the labels that were known by its day. A restatement replaces both, for every run.
"""

import random

import numpy as np
import pandas as pd
import pytest

from nbpipeline.days import summaries
from nbpipeline.days.lookup import scored_row
from nbpipeline.store import ledger
from tests.pipelines import Project, day, payments

DELAY, WINDOW, ROWS = 1, 5, 60
# Each edit derives `x` from one source column, times a factor.
DEFINITIONS = [("amount", 1), ("amount", 3), ("age", 1), ("age", -2)]


class Reference:
    def __init__(self):
        self.rows, self.labels = {}, {}

    def window(self, number):
        return range(max(1, number - DELAY - WINDOW), number - DELAY)

    def known(self, number, by):
        revisions = [one for one in self.labels.get(number, []) if one[0] <= by]
        return sorted(revisions, key=lambda one: one[0])[-1][1] if revisions else None

    def read(self, source, number, columns, *, live):
        for one in range(self.window(number).start, number + 1):
            if len(fresh := source[source["paid_on"] == day(one)]):
                stored = self.rows.setdefault(one, fresh[[]])
                self.rows[one] = stored.assign(**fresh[list(columns - set(stored))])
                if one in self.window(number) and self.known(one, number) is None:
                    self.labels.setdefault(one, []).append((0, fresh["fraud"]))
                elif one in self.window(number) and live:
                    self.labels[one].append((number, fresh["fraud"]))

    def restate(self, source, number, columns, newest):
        fresh = source[source["paid_on"] == day(number)]
        if len(fresh):
            self.rows[number] = fresh[list(columns | set(self.rows.get(number, ())))]
            if number in self.labels or number < newest - DELAY:
                self.labels[number] = [(0, fresh["fraud"])]

    def training_rows(self, number, definition):
        column, factor = definition
        return {
            day(one): pd.DataFrame(
                {"x": self.rows[one].get(column, np.nan) * factor, "y": self.known(one, number)}
            )
            for one in self.window(number)
            if self.known(one, number) is not None
        }


class History:
    def __init__(self, folder, seed):
        self.random, self.reference = random.Random(seed), Reference()
        self.source = payments(days=40, rows=ROWS, seed=seed)
        self.today, self.definition, self.trained_with = 5, DEFINITIONS[0], {}
        self.project = Project(
            folder,
            self.source,
            window=f"{WINDOW}d",
            label_delay=f"{DELAY}d",
            classes=["no", "yes"],
            features={"x": "number"},
            model={"method": "textbook"},
            gate={"confidence": 0, "min_rows": 2},
        )
        self.edit()
        self.night()

    def night(self):
        self.today += self.random.choice([1, 1, 1, 2])
        live, head = ledger.live(self.project.store), ledger.newest(self.project.store)
        columns = {self.definition[0], self.trained_with.get(live, self.definition)[0]}
        record = self.run(self.today, columns, live=True)
        promoted = record.fitted.outcome == "promoted"
        assert not (promoted and head and head.hold)
        assert record.scored.model == (record.fitted.candidate if promoted else live)

        # The model that scored read the stored row by its own definition, not by the file's.
        column, factor = self.trained_with[record.scored.model]
        place = self.reference.rows[self.today].index[0]
        row = scored_row(self.project.pipeline, self.project.store, f"p{place:06}")
        assert (
            row.features["x"][0].as_py() == self.reference.rows[self.today][column][place] * factor
        )
        assert row.model.score(row.features).log_odds[0] == pytest.approx(row.score["log_odds"])

    def backfill(self):
        stored = [number for number in self.reference.rows if number > 5]
        entries = ledger.entries(self.project.store)
        self.run(self.random.choice(stored), {self.definition[0]}, live=False)
        assert ledger.entries(self.project.store) == entries

    def run(self, number, columns, *, live):
        self.project.save(self.source)
        self.reference.read(self.source, number, columns, live=live)
        record = self.project.run(number, backfill=not live)
        self.trained_with[record.fitted.candidate] = self.definition
        expected = self.reference.training_rows(number, self.definition)
        assert [one.day for one in record.validated.window] == list(expected)
        for one in record.validated.window:
            sample, rows = (
                summaries.merged(self.project.store, one.summaries).sample,
                expected[one.day],
            )
            frauds = np.array(sample.labels.to_pylist()) == "yes"
            assert one.class_rows == dict(rows["y"].value_counts())
            assert np.nansum(
                (sample.table["x"].to_numpy() * sample.weights)[frauds]
            ) == pytest.approx(rows["x"][rows["y"] == "yes"].sum())
        return record

    def edit(self):
        self.definition = self.random.choice(DEFINITIONS)
        self.project.configure(derive={"x": "{} * {}".format(*self.definition)})

    def late_labels(self):
        self.source.loc[self.some_past_rows(), "fraud"] = self.random.choice(["yes", "yes", "no"])

    def correction(self):
        self.source.loc[self.some_past_rows(), ["amount", "age"]] += 7

    def purge(self):
        self.source = self.source[self.source["paid_on"] >= day(self.today - 3)]

    def restate(self):
        number = self.today - self.random.randrange(6)
        self.project.save(self.source)
        self.reference.restate(self.source, number, {self.definition[0]}, self.today)
        assert self.project.command("restate", "--from", day(number)).code == 0

    def rollback(self):
        held = ledger.newest(self.project.store).hold
        self.project.command("rollback", *["--lift"] * held)

    def some_past_rows(self):
        recent = self.source["paid_on"].between(day(self.today - 6), day(self.today))
        return self.random.sample(list(self.source.index[recent]), 6)


@pytest.mark.parametrize("seed", range(6))
def test_each_run_sees_what_the_reference_says(tmp_path, seed):
    history = History(tmp_path, seed)
    steps = [history.night] * 3 + [history.late_labels, history.backfill] * 2
    steps += [history.edit, history.correction, history.purge, history.restate, history.rollback]
    for step in history.random.choices(steps, k=40):
        if history.today < 38:
            step()
