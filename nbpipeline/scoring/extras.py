"""Taking a pipeline's extra columns out of typed rows."""

import numpy as np
import pyarrow as pa

from nbpipeline.config import Pipeline
from nbpipeline.config.extras import CARRIED, COST
from nbpipeline.core.model.decision import RowCosts
from nbpipeline.core.settings import Decision
from nbpipeline.errors import DataError


def row_costs(decision: Decision, rows: pa.Table) -> RowCosts:
    for error, text in decision.cost_expressions.items():
        if COST + error not in rows.column_names:
            raise DataError(
                f"The model decides by decision.costs.{error}, which is {text}. "
                "Add the columns that it reads to the table."
            )
    return {error: np.asarray(rows[COST + error]) for error in decision.cost_expressions}


def measured_columns(pipeline: Pipeline) -> list[str]:
    """The segments and costs, which the scores are measured by."""
    return [name for name in pipeline.extra_columns if not name.startswith(CARRIED)]


def carried_columns(pipeline: Pipeline, rows: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Under the user's names. A table that is scored on request need not have them."""
    present = (name for name in pipeline.carry if CARRIED + name in rows.column_names)
    return {name: rows[CARRIED + name] for name in present}
