"""The errors that users can act on. Each message says what is wrong, where, and what to do."""

from collections.abc import Iterable
from difflib import get_close_matches


class PipelineError(Exception):
    """A fault that running again will not cure. It is shown without a traceback."""


class ConfigError(PipelineError, ValueError):
    """The pipeline file, an argument or a parameter is wrong."""


class DataError(PipelineError, ValueError):
    """The data cannot be read or trusted as it is."""


class NoRowsError(DataError):
    """A past day has no rows."""


class NoModelError(PipelineError):
    """No model is fit to score the day."""


class StoreError(PipelineError):
    """The store cannot be used as it is."""


class DamagedFileError(StoreError):
    """A stored file is missing or no longer matches its checksum."""

    def __init__(self, path: str, location: str, remedy: str) -> None:
        super().__init__(f"The stored file {location} is damaged or missing. {remedy}.")
        self.path, self._given = path, (path, location, remedy)

    def __reduce__(self) -> tuple[type, tuple[str, ...]]:
        """A worker process hands its error over by pickling it."""
        return type(self), self._given


class PassingError(PipelineError):
    """A fault that may pass, such as a dropped connection, so the task is retried."""


class DataNotReadyError(PassingError):
    """The day's data has not arrived."""


def suggest(given: object, choices: Iterable[str]) -> str:
    """A sentence that names the nearest valid choice, or else lists them."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(str(given).lower(), by_lowercase, n=1):
        return f"Did you mean {by_lowercase[nearest[0]]!r}?"
    shown = list(by_lowercase.values())
    return f"Choose from: {', '.join(shown[:30])}{', ...' if len(shown) > 30 else ''}."
