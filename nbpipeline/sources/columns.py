"""The columns that are added beside the source's own, and beside the features."""

ID = "__id"
# The hash of a row's id, or of its features where there is no id.
KEY = "__key"
# A row's place among those read for its day, counted from 1 and before the filter.
ROW = "__row"
DAY = "__day"
# The day on which a label became known.
KNOWN = "__known"
# The instant of a row that has a time of day, and the day on which its outcome is final.
TIME = "__time"
DUE = "__due"
# The date of an event that has no time of day, if that is before the day of its file.
EARLIER = "__earlier"
# Where a row without an id stood among those of the day on which it was scored.
PLACE = "__place"
LABEL = "__label"
WEIGHT = "__weight"
FILTERED = "__filtered"
# What is wrong with the row, and what is wrong with its time; null if nothing is.
PROBLEM = "__problem"
UNDATED = "__undated"

ADDED = frozenset(
    {ID, KEY, ROW, DAY, KNOWN, TIME, DUE, EARLIER, PLACE}
    | {LABEL, WEIGHT, FILTERED, PROBLEM, UNDATED}
)
