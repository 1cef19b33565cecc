import numpy as np
import pytest

from zoo.datasets.holdout import held_out

KEYS = np.random.default_rng(0).integers(2**64, size=5000, dtype=np.uint64)


@pytest.mark.parametrize("fraction", [0, 0.1, 0.5, 0.99])
def test_any_folder_gets_about_its_share_and_keeps_something_to_train_on(fraction):
    for count in range(1, 300):
        held, due = held_out(KEYS[:count], fraction).sum(), int(count * fraction)
        assert due / 2 <= held <= min(1.5 * due, count - 1)


def test_a_new_example_moves_at_most_one_other():
    for count in range(1, 300):
        assert (held_out(KEYS[: count + 1], 0.1)[:count] != held_out(KEYS[:count], 0.1)).sum() <= 1


def test_in_a_large_folder_no_example_moves():
    assert np.array_equal(held_out(KEYS, 0.1)[:500], held_out(KEYS[:500], 0.1))


def test_order_and_copies_have_no_say():
    rows = np.random.default_rng(1).permutation(120) % 40
    assert np.array_equal(held_out(KEYS[rows], 0.1), held_out(KEYS[:40], 0.1)[rows])
