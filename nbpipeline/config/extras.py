"""The columns that a pipeline reads beside its features: segments, carried columns and costs.

No model learns from them, and a bad value in one never quarantines a row. So adding one to the
file changes neither the rows that are accepted nor the model.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from nbpipeline.core.settings import Decision

SEGMENT, CARRIED, COST = "__segment:", "__carried:", "__cost:"


class ExtraColumn(NamedTuple):
    # The key of the pipeline file that asks for it.
    key: str
    # A column's name, stored or derived. A cost may be any expression.
    text: str
    kind: Literal["segment", "carried", "cost"]


def extra_columns(
    segments: Sequence[str], carry: Sequence[str], decision: Decision
) -> dict[str, ExtraColumn]:
    """Each under the name that it has in a table of typed rows."""
    return {
        **{SEGMENT + name: ExtraColumn("segments", name, "segment") for name in segments},
        **{CARRIED + name: ExtraColumn("carry", name, "carried") for name in carry},
        **{
            COST + error: ExtraColumn(f"decision.costs.{error}", text, "cost")
            for error, text in decision.cost_expressions.items()
        },
    }
