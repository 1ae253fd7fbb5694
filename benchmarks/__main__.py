"""Prints the speed table: `python -m benchmarks [PART...]`. All parts need about 30 GB of disk."""

import sys
import tempfile
from pathlib import Path

from benchmarks import estimators, pipelines, serving

PARTS = {
    "estimators": lambda folder: estimators.rows(),
    "runs": pipelines.whole_runs,
    "weather": pipelines.weather,
    "nights": pipelines.nights,
    "backfills": pipelines.backfills,
    "flights": pipelines.flights,
    "payments": pipelines.payments,
    "serving": serving.one_row,
}


def seconds(value: float) -> str:
    return f"{value:.3g} s" if value >= 0.1 else f"{1000 * value:.3g} ms"


if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"No part is named {', '.join(unknown)}. Choose from: {', '.join(PARTS)}.")
print("| work | ours | against | its time | ratio | target |\n|---|--:|---|--:|--:|--:|")
for part in sys.argv[1:] or PARTS:
    with tempfile.TemporaryDirectory() as folder:
        for row in PARTS[part](Path(folder)):
            target = f"{row.target:g}{'' if row.met else ', missed'}"
            cells = row.work, seconds(row.ours), row.peer, seconds(row.peer_time)
            print(f"| {' | '.join(cells)} | {row.ratio:.1f} | {target} |", flush=True)
