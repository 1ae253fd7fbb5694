"""The names of column types and date orders, as a pipeline file spells them."""

from typing import Literal

ColumnType = Literal["number", "integer", "text", "time", "boolean"]
DATE_ORDERS = ("day-first", "month-first", "year-first", "spreadsheet")
# One of DATE_ORDERS, or a format for `strptime`.
DateOrder = str
