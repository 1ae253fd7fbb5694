"""The commands that start a local Airflow."""

from pathlib import Path
from typing import Annotated

import typer


def demo() -> None:
    """Run the churn example in a real Airflow, and print its results."""
    from nbpipeline.airflow import launcher
    from nbpipeline.cli.results import show_run

    show_run(*launcher.demo())


def up(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Pipeline files; the examples if none.")
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The UI's port on loopback.")] = 8080,
) -> None:
    """Start Airflow and its UI on this machine."""
    from nbpipeline.airflow import launcher

    launcher.up(files or [], port)
