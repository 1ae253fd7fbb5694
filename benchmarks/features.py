"""Each feature at a usual size and at ten times that: `python -m benchmarks.features [ROWS]`.

Commands are timed as whole processes, so a plain `run` is the cost to compare with.
"""

import sys
import tempfile
from collections.abc import Iterator
from email.message import EmailMessage
from pathlib import Path

import numpy as np
import pandas as pd

import nbpipeline
from benchmarks.pipelines import ROOT, nth_day, ours, pipeline_file
from benchmarks.reference import reference_table
from benchmarks.timing import median_seconds

DAYS, COMPARED_DAYS, ROWS_FOR_A_MESSAGE = 20, 5, 25
DATED = "id: id\ntime: at\n"
HISTORY = """history:
  visits: {value: count(*), by: customer, last: 7d}
  usual: {value: median(money_0), by: customer, last: 7d}
  regions: {value: count(DISTINCT region), by: customer, last: 7d}
  rate: {value: avg(target), by: merchant, last: 7d}
"""


def write_events(file: Path, rows: int) -> None:
    random = np.random.default_rng(1)
    seconds = pd.to_timedelta(np.sort(random.integers(DAYS * 86_400, size=rows)), "s")
    customers = random.integers(rows // 20, size=rows)
    events = reference_table(rows, 7).assign(at=pd.Timestamp(nth_day(0)) + seconds)
    events.assign(id=range(rows), customer=customers).to_parquet(file)


def write_mail(folder: Path, messages: int) -> None:
    """Each message joins ten of the spam example's texts of one class."""
    random = np.random.default_rng(2)
    texts = pd.read_csv(ROOT / "data" / "spam.csv").groupby("label")["message"]
    for label, own in texts:
        (folder / label).mkdir(parents=True)
        for number in range(messages // len(texts)):
            subject, *lines = random.choice(own, 10)
            message = EmailMessage()
            message["Subject"], message["From"] = subject[:60], f"a@{number % 50}.example"
            message.set_content("\n".join(lines))
            (folder / label / f"{number}.eml").write_bytes(bytes(message))


def times(folder: Path, rows: int) -> Iterator[tuple[str, float]]:
    table, store, last = reference_table(rows, 7), folder / "store", nth_day(DAYS - 1)
    table.to_parquet(data := folder / "rows.parquet")
    write_events(folder / "events.parquet", rows)
    write_mail(folder / "mail", rows // ROWS_FOR_A_MESSAGE)

    def file(name: str, extra: str = "", source: str = data.name) -> Path:
        return pipeline_file(folder, name, source, f"store: store\n{extra}")

    def timed(*arguments: object) -> float:
        return ours(*arguments, store=store).seconds

    yield "`run`", timed("run", plain := file("plain"))
    yield (
        "`run` with three segments",
        timed("run", file("parts", "segments: [plan, region, money_0]")),
    )
    yield "`run` of a scorecard", timed("run", file("card", "model: {method: scorecard}"))
    yield "`score` on all the rows", timed("score", plain, data, "-o", folder / "scores.parquet")
    yield "`report`", timed("report", plain, "-o", folder / "report.html")
    model = nbpipeline.load(plain)
    yield "`load`: a frame's scores and reasons", median_seconds(lambda: model.score(table), 3)
    dated = file("dated", DATED, "events.parquet")
    other = file("history", DATED + HISTORY, "events.parquet")
    yield f"first `run` on {DAYS} days", timed("run", dated, "--day", last)
    yield "the same with four history columns", timed("run", other, "--day", last)
    days = "--from", nth_day(DAYS - COMPARED_DAYS), "--to", last
    yield (
        f"`compare` of those two on {COMPARED_DAYS} days",
        timed("compare", other, "--against", dated, *days),
    )
    yield (
        f"`run` on mail, a message for {ROWS_FOR_A_MESSAGE} rows",
        timed("run", file("mail", source="mail/")),
    )


def main(rows: int) -> None:
    columns = []
    for size in rows, 10 * rows:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(dict(times(Path(folder), size)))
    print(f"| work | {rows:,} rows | {10 * rows:,} rows |\n|---|--:|--:|")
    for work in columns[0]:
        print(f"| {work} | {' | '.join(f'{each[work]:.2f} s' for each in columns)} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 50_000)
