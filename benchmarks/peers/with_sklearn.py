"""The usual scikit-learn recipe with Box-Cox: `with_sklearn.py DATA OUT`."""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.preprocessing import PowerTransformer


def fit_and_score(train: pd.DataFrame, test: pd.DataFrame, *, box_cox: bool) -> np.ndarray:
    """GaussianNB on the numbers joined with CategoricalNB on the categories' own codes."""
    target = train["target"].to_numpy()
    numbers, new_numbers = (rows.select_dtypes("float").to_numpy() for rows in (train, test))
    if box_cox:
        transformer = PowerTransformer(method="box-cox")
        numbers, new_numbers = (
            transformer.fit_transform(numbers),
            transformer.transform(new_numbers),
        )
    categories = train.select_dtypes("category")
    codes, new_codes = (
        np.column_stack([rows[name].cat.codes for name in categories]) for rows in (train, test)
    )
    levels = [len(categories[name].cat.categories) for name in categories]
    gaussian = GaussianNB().fit(numbers, target)
    categorical = CategoricalNB(min_categories=levels).fit(codes, target)
    joint = gaussian.predict_joint_log_proba(new_numbers) - categorical.class_log_prior_
    joint += categorical.predict_joint_log_proba(new_codes)
    return expit(joint[:, 1] - joint[:, 0])


if __name__ == "__main__":
    data, out = sys.argv[1:]
    frame = pd.read_parquet(data)
    pd.DataFrame({"probability": fit_and_score(frame, frame, box_cox=True)}).to_parquet(out)
