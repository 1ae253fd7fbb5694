"""An awkward export, run through the store, gives the scores of the clean table."""

import pandas as pd

from tests.pipelines import Project, command, payments


def test_money_times_notes_and_a_footer_change_no_score(tmp_path):
    frame = payments(days=4, rows=300)
    awkward = frame.assign(
        amount=frame["amount"].map("R$ {:.2f}".format).str.replace(".", ","),
        paid_on=[f"{day:%j/%Y} 15h04" for day in frame["paid_on"]],
    )
    halves = (half.to_csv(index=False, sep=";") for half in (awkward[:700], awkward[700:]))
    forms = {
        "clean": (frame.to_csv(index=False), []),
        "awkward": (
            "A note, and more\n" * 22 + "".join(halves) + "\nExported by finance\nPage 1 of 1\n",
            ["--dates", "%j/%Y %Hh%M"],
        ),
    }
    scores = []
    for name, (text, options) in forms.items():
        project = Project(tmp_path / name)
        (data := project.folder / "data.csv").write_text(text)
        roles = ["--target", "fraud", "--id", "payment", "--time", "paid_on"]
        assert command("init", data, *roles, *options, "-o", project.file, "--force").code == 0
        assert project.command("run", "--day", "2026-03-04").code == 0
        scores.append(project.scores(4)[["payment", "probability"]])
    assert len(scores[0]) == 300
    pd.testing.assert_frame_equal(*scores)
