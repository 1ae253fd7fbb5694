"""The columns that are added beside the source's own, and beside the features."""

ID = "__id"
# The hash of a row's id, or of its features where there is no id.
KEY = "__key"
# A row's place among those read for its day, counted from 1 and before the filter.
ROW = "__row"
DAY = "__day"
# The day on which a label became known.
KNOWN = "__known"
LABEL = "__label"
WEIGHT = "__weight"
FILTERED = "__filtered"
# What is wrong with the row, and what is wrong with its time; null if nothing is.
PROBLEM = "__problem"
UNDATED = "__undated"

ADDED = frozenset({ID, KEY, ROW, DAY, KNOWN, LABEL, WEIGHT, FILTERED, PROBLEM, UNDATED})
