"""How format-1-kinds.zip was made, with release 0.1.0. It is never made again."""

import shutil
import tempfile
from pathlib import Path

from tests.pipelines import Project, payments

FIXTURE = Path(__file__).with_name("format-1-kinds.zip")
KINDS = {
    "derived": {
        "id": "code",
        "target": "bad",
        "positive": True,
        "weight": "one",
        "filter": "age > 25",
        "derive": {
            "code": "upper(payment)",
            "bad": "fraud = 'yes'",
            "one": "1 + age / 100",
            "amount": "ln(amount)",
        },
    },
    "listed": {"labels": {"path": "frauds.csv", "default": "no"}},
    "no-id": {"id": None},
    "snapshot": {"time": None, "features": None},
}

if __name__ == "__main__":
    rows = payments(days=6, rows=150)
    with tempfile.TemporaryDirectory() as folder:
        for kind, settings in KINDS.items():
            project = Project(Path(folder, kind), rows, **settings)
            frauds = rows[rows["fraud"] == "yes"][["payment", "fraud"]]
            frauds.to_csv(project.folder / "frauds.csv", index=False)
            project.run(5)
        shutil.make_archive(FIXTURE.with_suffix(""), "zip", folder)
