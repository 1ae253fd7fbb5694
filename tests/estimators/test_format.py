from zipfile import ZipFile

import numpy as np
import pytest

from tests.estimators.format_1 import ARCHIVE, cases, outputs

CASES = cases()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    with ZipFile(ARCHIVE) as archive:
        archive.extractall(folder)
    return folder


@pytest.mark.parametrize("name", CASES)
def test_an_estimator_saved_by_the_first_release_scores_as_it_did(saved, name):
    unfitted, X, _ = CASES[name]
    loaded = type(unfitted).load(saved / f"{name}.npz")
    np.testing.assert_allclose(outputs(loaded, X[:100]), np.load(saved / f"{name}.npy"), atol=1e-12)


@pytest.mark.parametrize("name", [name for name in CASES if name != "box-cox"])
def test_an_estimator_saved_by_the_first_release_goes_on_learning(saved, name):
    unfitted, X, y = CASES[name]
    loaded = type(unfitted).load(saved / f"{name}.npz").partial_fit(X[:50], y[:50])
    fresh = unfitted.fit(X, y).partial_fit(X[:50], y[:50])
    np.testing.assert_allclose(loaded.predict_proba(X), fresh.predict_proba(X), atol=1e-6)
