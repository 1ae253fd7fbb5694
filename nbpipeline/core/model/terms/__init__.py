"""The additive terms of a model. Each gives every class a log likelihood for a row."""
