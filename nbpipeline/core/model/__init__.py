"""A fitted model: its terms, and the odds, reasons and decisions that follow from them."""

from nbpipeline.core.model.model import (
    AnyTerm,
    Explanation,
    Model,
    OddValueCounts,
    Scores,
    sum_odd_values,
)

__all__ = ["AnyTerm", "Explanation", "Model", "OddValueCounts", "Scores", "sum_odd_values"]
