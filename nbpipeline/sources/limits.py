"""The largest input that is accepted, and the size of what is held in memory."""

MOST_COLUMNS = 10_000
MOST_CLASSES = 500
MOST_EXPRESSION_DEPTH = 250
MOST_CELL_BYTES = 2**20
MOST_LINE_CHARACTERS = 2**24

BATCH_BYTES = 2**27

_BATCH_CELLS = 4_000_000
_BATCH_ROWS = 200_000


def batch_rows(columns: int) -> int:
    """How many rows of a table this wide make one batch."""
    return min(_BATCH_ROWS, _BATCH_CELLS // max(columns, 1))
