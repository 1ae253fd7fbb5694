"""The text of the import error for broken pipeline files, which the overview reads back."""

import re
from collections.abc import Mapping

from nbpipeline.errors import ConfigError

_HEADING = "Broken pipeline file: "
_SECTION = re.compile(rf"(?:^|ConfigError: ){_HEADING}(.+)\n((?:.+\n?)+)", re.MULTILINE)


def import_error(problems: Mapping[str, str]) -> ConfigError:
    """One error with a paragraph for each file's path and its problem."""
    return ConfigError("\n\n".join(f"{_HEADING}{file}\n{text}" for file, text in problems.items()))


def problems_in(stack_trace: str) -> dict[str, str]:
    """Each broken file's path and problem, from an import error as Airflow recorded it."""
    return {file: text.strip() for file, text in _SECTION.findall(stack_trace)}
