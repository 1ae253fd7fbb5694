import numpy as np
import pyarrow as pa
import pytest

from nbpipeline.core.model import Model
from nbpipeline.core.model.row import RowModel
from nbpipeline.core.model.terms import Bins, Levels, TableTerm


@pytest.mark.parametrize("classes", [("a", "b"), ("a", "b", "c")])
def test_dense_and_sparse_tables_on_unlike_axes_are_read_as_the_model_reads_them(classes):
    random = np.random.default_rng(0)
    fine = Bins(column="x", edges=(0, 1, 2, 3, 4), special=(2, -7))
    coarse, levels = Bins(column="x", edges=(0, 2.5, 4)), Levels(column="c", levels=("p", "q"))

    def term(axes, cells=None):
        size = np.prod([axis.size for axis in axes]) if cells is None else len(cells)
        values = random.normal(size=(size, len(classes)))
        return TableTerm(likelihood="empirical", axes=axes, values=values, cells=cells)

    terms = term((fine,)), term((levels, coarse), [1, 2, 7, 11]), term((coarse, levels))
    prior = random.normal(size=len(classes))
    model = Model(
        classes=classes,
        positive="a",
        prior=prior,
        decision_weights=np.ones(len(classes)),
        terms=terms,
    )
    rows = [
        (x, c) for x in (None, -7, -1, 0, 1.5, 2, 2.2, 2.5, 4, 9) for c in (None, "p", "q", "r")
    ]
    x, c = zip(*rows, strict=True)
    expected = model.explain(pa.table({"x": pa.array(x, pa.float64()), "c": c}), by="column")
    found = list(map(RowModel(model).odds, rows))
    assert [odds.log[0] for odds in found] == pytest.approx(expected.log_odds, abs=1e-12)
    assert (
        pytest.approx(expected.contributions) == np.hstack([odds.contributions for odds in found]).T
    )
