import shutil
from pathlib import Path

import pytest

from nbpipeline.store import steps
from tests.pipelines import Project


@pytest.mark.parametrize(
    "folder", ["core/summary", "schema", "sources", "checks", "scoring", "days", "stages", "new"]
)
def test_any_change_to_the_code_that_computes_changes_every_key(tmp_path, folder):
    before, after = (
        Path(shutil.copytree(steps.PACKAGE, tmp_path / name, ignore=lambda *_: ["__pycache__"]))
        for name in ("before", "after")
    )
    (after / folder).mkdir(exist_ok=True)
    with (after / folder / "__init__.py").open("a") as file:
        file.write("SAMPLE_ROWS = 1\n")
    assert steps.code_fingerprint(before) == steps.code_fingerprint()
    assert steps.code_fingerprint(after) != steps.code_fingerprint()


def test_other_code_reuses_no_step(tmp_path, monkeypatch):
    def steps_done():
        project.run(5, backfill=True)
        return len(list(project.root.glob("steps/*/*.json")))

    project = Project(tmp_path)
    first = steps_done()
    assert steps_done() == first
    monkeypatch.setattr(steps, "code_fingerprint", lambda: "edited")
    assert steps_done() == 2 * first
