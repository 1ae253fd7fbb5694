"""The additive terms of a model. Each gives every class a log likelihood for a row."""

from nbpipeline.core.model.terms.axes import Axis, Bins, EncodedRows, Levels
from nbpipeline.core.model.terms.base import Term
from nbpipeline.core.model.terms.curve import CurveTerm
from nbpipeline.core.model.terms.table import TableTerm
from nbpipeline.core.model.terms.words import WordsTerm

__all__ = ["Axis", "Bins", "CurveTerm", "EncodedRows", "Levels", "TableTerm", "Term", "WordsTerm"]
