"""What a user would write instead, with default settings: `with_lightgbm.py DATA OUT`."""

import sys

import lightgbm
import numpy as np
import pandas as pd


def boost_and_score(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """On a frame of the benchmarks, whose features are its float and category columns."""
    names = list(train.select_dtypes(["float", "category"]))
    model = lightgbm.LGBMClassifier(verbose=-1).fit(train[names], train["target"].astype(int))
    return model.predict_proba(test[names])[:, 1]


if __name__ == "__main__":
    import polars as pl

    data, out = sys.argv[1:]
    frame = pl.read_parquet(data)
    # Enums number each column's levels from zero, as LightGBM wants them.
    features = frame.drop("target").with_columns(
        pl.col(name).cast(pl.Enum(frame[name].drop_nulls().unique().sort()))
        for name, kind in frame.schema.items()
        if kind == pl.String
    )
    is_category = [not kind.is_numeric() for kind in features.dtypes]
    cells = features.select(pl.all().to_physical().cast(pl.Float32)).to_numpy()
    rows = lightgbm.Dataset(
        cells, frame["target"].to_numpy(), categorical_feature=np.flatnonzero(is_category).tolist()
    )
    model = lightgbm.train({"objective": "binary", "verbose": -1}, rows)
    pl.DataFrame({"probability": model.predict(cells)}).write_parquet(out)
