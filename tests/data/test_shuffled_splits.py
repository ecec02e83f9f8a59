import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, train_test_split

from fleetnet.data.shuffled_splits import fold_numbers, held_places
from fleetnet.data.splits import Splitter


@pytest.mark.parametrize("is_stratified", [False, True])
def test_the_splits_are_scikit_learns(is_stratified):
    for seed in range(60):
        random = np.random.default_rng(seed)
        sizes = random.choice([5, 5, 6, 10, 37], random.integers(1, 7))  # equal ones make ties
        classes = random.permutation(np.repeat(3 * np.arange(len(sizes)), sizes))
        size, strata = len(classes), classes if is_stratified else None

        count = int(random.integers(len(sizes), size - len(sizes) + 1))
        _, held = train_test_split(range(size), test_size=count, stratify=strata, random_state=seed)
        assert sorted(held_places(size, count, strata, seed)) == sorted(held)

        count = int(random.integers(2, 6))
        splitter = (StratifiedKFold if is_stratified else KFold)(
            count, shuffle=True, random_state=seed
        )
        folds = fold_numbers(size, count, strata, seed)
        for fold, (_, held) in enumerate(splitter.split(classes, classes)):
            np.testing.assert_array_equal(np.flatnonzero(folds == fold), held)


def test_folds_of_groups_are_scikit_learns():
    for seed in range(10):
        groups = np.random.default_rng(seed).integers(17, size=60) * 3
        wanted = GroupKFold(4, shuffle=True, random_state=seed).split(groups, None, groups)
        found = Splitter(groups=groups, seed=seed).folds(np.arange(60), 4)
        np.testing.assert_equal(found, list(wanted))
