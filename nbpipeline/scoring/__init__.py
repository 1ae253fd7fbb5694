"""The one path from a raw table to scored rows: type, derive, check, score, decide, explain.

It needs no store. The nightly stage, `score` and `explain` all call it.
"""
