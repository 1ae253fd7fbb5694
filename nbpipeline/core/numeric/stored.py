"""Arrays as fields of results that are stored as JSON."""

from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from nbpipeline.core.numeric.arrays import Floats


def _to_plain(values: Floats) -> Any:
    """A table is written flat, since a list for each cell takes several times as long."""
    flat = values.ravel().tolist()
    return flat if values.ndim == 1 else {"shape": values.shape, "flat": flat}


def _from_plain(values: Any) -> Floats:
    if isinstance(values, dict):
        return np.array(values["flat"], dtype=float).reshape(values["shape"])
    return np.asarray(values, dtype=float)


# An array that is stored as JSON. Nested lists are read too.
Stored = Annotated[Floats, PlainValidator(_from_plain), PlainSerializer(_to_plain)]
