"""Tokens as 64-bit keys. Making a Python string of each is what slows other vectorisers."""

import numpy as np
import pyarrow as pa

from nbpipeline.core.numeric.arrays import Keys, Positions
from nbpipeline.core.numeric.hashing import GOLDEN
from nbpipeline.core.numeric.parallel import kernel
from nbpipeline.core.text.letters import Codes, code_points


def token_keys(tokens: pa.Array) -> Keys:
    """The keys of tokens that are spelt out, as stored counts and models have them."""
    codes, ends = code_points(tokens)
    return span_keys(codes, ends - np.diff(ends, prepend=np.int32(0)), ends)


@kernel
def span_keys(codes: Codes, starts: Positions, ends: Positions) -> Keys:
    keys = np.empty(len(starts), np.uint64)
    for span in range(len(starts)):
        key = GOLDEN
        for at in range(starts[span], ends[span]):
            key = (key ^ np.uint64(codes[at])) * GOLDEN
            key ^= key >> np.uint64(32)
        keys[span] = key
    return keys
