"""The columns that the reader adds beside the features."""

ID = "__id"
DAY = "__day"
LABEL = "__label"
WEIGHT = "__weight"
PROBLEM = "__problem"
FILTERED = "__filtered"
