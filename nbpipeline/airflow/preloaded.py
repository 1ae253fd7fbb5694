"""The `airflow` command, with the stages' libraries loaded before it starts.

A Celery worker, or a scheduler with the LocalExecutor, forks a process for each task. Started as
`python -m nbpipeline.airflow.preloaded scheduler`, it hands each task the libraries, whose
import takes longer than a small day's work.

A forked process inherits the locks of other threads but not the threads. So nothing here may
start a thread pool, open a database or read data.
"""

import gc
from contextlib import suppress
from importlib import import_module
from pkgutil import walk_packages

# These are loaded whole, so that after an upgrade on disk no task mixes old modules with new ones.
_PACKAGES = (
    *("checks", "config", "core", "days", "delivery", "lifecycle"),
    *("schema", "scoring", "sources", "stages", "store"),
)
_MODULES = (
    "great_expectations",
    "scipy.optimize",
    "nbpipeline.airflow.dags",
    "nbpipeline.report.health",
)


def preload() -> None:
    # The large libraries make millions of objects as they load, and none of them is garbage.
    gc.disable()
    for module in _MODULES:
        import_module(module)
    for package in (f"nbpipeline.{name}" for name in _PACKAGES):
        for found in walk_packages(import_module(package).__path__, f"{package}."):
            # Some modules need an extra. A task that wants one of those says what to install.
            with suppress(ImportError):
                import_module(found.name)

    import numba

    from nbpipeline.store.steps import code_fingerprint

    # Numba builds its tables of types and functions at the first call of any kernel.
    numba.njit(lambda: None)()
    # After an upgrade on disk, steps must still be keyed by the code that is running.
    code_fingerprint()
    gc.freeze()
    gc.enable()


if __name__ == "__main__":
    preload()

    from airflow.__main__ import main

    main()
