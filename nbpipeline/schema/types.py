"""The names of column types and date orders, as a pipeline file spells them."""

from typing import Literal

ColumnType = Literal["number", "integer", "text", "time", "boolean"]
DateOrder = Literal["day-first", "month-first", "year-first", "spreadsheet"]
