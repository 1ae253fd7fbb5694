"""How format-1.zip was made. The fixture stands for users' stores, so it is never made again."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from tests.pipelines import Project, payments

FIXTURE = Path(__file__).with_name("format-1.zip")

if __name__ == "__main__":
    rows = payments(days=6, rows=150)
    rows["note"] = np.where(rows["channel"] == "web", "paid online 123", "在商店付款")
    rows.loc[500, "amount"] = np.inf
    features = {"amount": "number", "age": "gaussian", "channel": "category", "note": "text"}
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder, rows, features=features)
        project.backfill([3])
        project.run(4)
        project.run(5)
        project.command("rollback")
        shutil.make_archive(FIXTURE.with_suffix(""), "zip", folder)
