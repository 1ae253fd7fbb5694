import numpy as np
import pytest

from tests.pipelines import Project, payments


@pytest.fixture(scope="session")
def full(tmp_path_factory):
    """A pipeline with most of what scoring can involve. Its last day has bad and filtered rows."""
    frame = payments()
    frame.loc[[3600, 3700], ["age", "amount"]] = [[150, 30], [np.inf, 30]]
    frame.loc[::17, "channel"] = None
    project = Project(
        tmp_path_factory.mktemp("full"),
        frame,
        derive={"per_year": "amount / age", "unused": "'salt-4711'"},
        features={"amount": "number", "age": "number", "channel": "category", "per_year": "number"},
        filter="amount > 5",
        carry=["channel"],
        decision={"costs": {"false_positive": 8, "false_negative": "amount"}},
        checks={
            "expectations": [
                {"type": "expect_column_values_to_be_between", "column": "age", "max_value": 120},
                {"type": "expect_column_mean_to_be_between", "column": "amount", "min_value": 20},
            ]
        },
        alerts={"notify": {"notifier": "chat.Notifier", "token": "hunter2"}},
    )
    project.run(8)
    return project


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("plain"))
    project.run(8)
    return project
