import numpy as np

from nbpipeline.core.numeric.folds import hash_folds

KEYS = np.random.default_rng(0).integers(0, 2000, 20_000).astype(np.uint64)


def test_equal_keys_share_a_fold_whatever_their_order():
    folds = hash_folds(KEYS, 5)
    assert len(set(zip(KEYS, folds, strict=True))) == len(set(KEYS))
    np.testing.assert_array_equal(hash_folds(KEYS[::-1].copy(), 5), folds[::-1])
    np.testing.assert_allclose(np.bincount(folds) / len(KEYS), 0.2, atol=0.03)


def test_separate_observations_of_one_row_are_spread_over_the_folds():
    keys = np.repeat(np.array([7, 8], np.uint64), 1000)
    folds = hash_folds(keys, 5, separate=keys == 7)
    assert np.bincount(folds[:1000]).min() > 150
    assert len(set(folds[1000:])) == 1
