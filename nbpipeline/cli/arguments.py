"""Arguments that several commands take."""

import os
import shutil
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from nbpipeline.config import Pipeline
    from nbpipeline.store import Store

File = Annotated[Path, typer.Argument(help="The pipeline file.", show_default=False)]
Out = Annotated[Path, typer.Option("-o", "--out", help="The file to write.", show_default=False)]
Overwrite = Annotated[
    bool,
    typer.Option("--overwrite", help="Replace scores that a live run published; both are kept."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and do nothing.")]


def _day(text: str) -> date:
    try:
        day = date.fromisoformat(text.strip())
    except ValueError:
        day = date.min
    if day.year < 1000:
        raise typer.BadParameter(f"{text!r} is not a day. Write it like 2026-03-31.")
    return day


def day_option(name: str, meaning: str) -> Any:
    return typer.Option(name, parser=_day, metavar="DAY", help=meaning, show_default=False)


def now() -> datetime:
    return datetime.now(UTC)


def opened(file: Path, out: Path | None = None) -> tuple[Pipeline, Store]:
    from nbpipeline.config import load_pipeline
    from nbpipeline.store import Store

    pipeline = load_pipeline(file)
    if out:
        spare_inputs(pipeline, out)
    return pipeline, Store.open(pipeline)


def spare_inputs(pipeline: Pipeline, out: Path) -> None:
    """Refuses to write over the pipeline file or its data, or where it would pass for its data."""
    from nbpipeline.errors import ConfigError
    from nbpipeline.sources.files import would_find

    paths = (source.path for source in (pipeline.source, pipeline.labels) if source)
    locations = [str(pipeline.file), *(pipeline.locate(path) for path in paths if path)]
    if any(would_find(location, out) for location in locations):
        raise ConfigError(f"{out} is among what {pipeline.name} reads. Name another file with -o.")


def write_text(out: Path, text: str) -> None:
    from nbpipeline.errors import ConfigError

    # A server may be reading an exported model, so a file is replaced only once it is whole.
    target = out.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if out.exists() and not out.is_file():
            out.write_text(text, encoding="utf-8")
            return
        partial.write_text(text, encoding="utf-8")
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise ConfigError(f"Cannot write {out}: {error.strerror}. Name another file.") from None
