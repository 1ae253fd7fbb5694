"""One small table, and ways to save it and read it back."""

import csv
import io
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from nbpipeline.config import Pipeline, ResolvedPipeline, load_pipeline
from nbpipeline.scoring.inputs import typed
from nbpipeline.sources.drafting.completion import complete
from nbpipeline.sources.drafting.draft import draft
from nbpipeline.sources.source_cells import Selection, read_cells

COLUMNS = ["customer_id", "signup", "plan", "country", "balance", "calls", "churn"]
ROWS = [
    ["007", date(2024, 1, 5), "Café Plus", "NA", 1234.5, 3, "yes"],
    ["008", date(2024, 2, 15), "Pro, yearly", "US", -20.25, 0, "no"],
    ["009", date(2024, 3, 4), "Café Plus", None, None, 1200, "no"],
    ["010", date(2024, 3, 25), "Pro, yearly", "US", 15000.0, 1, "yes"],
    ["011", date(2024, 3, 25), "Café Plus", "NA", 0.125, 3, "no"],
]
FEATURES = {"plan": "category", "country": "category", "balance": "number", "calls": "number"}
EXPECTED = {
    "plan": ["Café Plus", "Pro, yearly", "Café Plus", "Pro, yearly", "Café Plus"],
    "country": ["NA", "US", None, "US", "NA"],
    "balance": [1234.5, -20.25, None, 15000.0, 0.125],
    "calls": [3.0, 0.0, 1200.0, 1.0, 3.0],
    "__id": ["007", "008", "009", "010", "011"],
    "__day": [row[1] for row in ROWS],
    "__label": ["yes", "no", "no", "yes", "no"],
    "__filtered": [False] * 5,
    "__problem": [None] * 5,
}
ROLES = {"target": "churn", "id": "customer_id", "time": "signup"}


def arrow_table():
    return pa.table(list(zip(*ROWS, strict=True)), COLUMNS)


def text(spell=lambda cell: cell, header=COLUMNS, **dialect):
    """The table as CSV, with each cell passed through `spell`."""
    out = io.StringIO()
    writer = csv.writer(out, **{"lineterminator": "\n", **dialect})
    writer.writerows([header, *([spell(cell) for cell in row] for row in ROWS)])
    return out.getvalue()


def pipeline_of(source, target="y", **keys):
    source = source if isinstance(source, dict) else str(source)
    return Pipeline.model_validate({"name": "test", "source": source, "target": target, **keys})


def saved(folder, content, name="data.csv"):
    file = folder / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(file)


def read(pipeline, days, *, features, labels, piece=None):
    """The source's cells, typed as they are when they come back from the store."""
    for cells in read_cells(pipeline, days, Selection(features, labels), piece):
        rows = typed(cells, ResolvedPipeline.of(pipeline), features=features, labels=labels)
        rows = rows.drop_columns([name for name in rows.column_names if name in ("__key", "__day")])
        if "__day" in cells.table.column_names:
            days_read = cells.table["__day"]
            if "__undated" in cells.table.column_names:
                days_read = pc.if_else(cells.table["__undated"].is_null(), days_read, None)
            rows = rows.append_column("__day", days_read)
        yield rows


def columns_of(batches):
    batches = list(batches)
    return pa.concat_tables(batches).to_pydict() if batches else {}


def rows_of(source, target="y", days=None, **keys):
    """Everything that a pipeline with these keys reads, as lists."""
    pipeline = complete(pipeline_of(source, target, **keys))
    return columns_of(read(pipeline, days, features=True, labels=True))


def cells_of(folder, cells, kind, separator="\t", **reading):
    """What a column of these cells is read as."""
    lines = "".join(f"{cell}{separator}a\n" for cell in cells)
    source = {"path": saved(folder, f"x{separator}y\n{lines}"), **reading}
    keys = {"time": "x", "features": {"one": "number"}, "derive": {"one": "1"}}
    keys = keys if kind == "time" else {"features": {"x": kind}}
    return rows_of(source, classes=("a", "b"), positive="a", **keys)


def table(folder, name="data.csv", **columns):
    rows = zip(*columns.values(), strict=True)
    return saved(folder, "".join("\t".join(map(str, row)) + "\n" for row in [columns, *rows]), name)


def drafted(file, target, folder, **options):
    out = folder / "test.yaml"
    out.write_text(draft(file, target, out=out, **options), encoding="utf-8")
    return load_pipeline(out)
