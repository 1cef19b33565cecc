import numpy as np
import pytest
from scipy import stats

import registry
from zoo.studies.statistics import estimate


def covers(found, truth):
    return found.bounds[0] <= truth <= found.bounds[1]


@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_intervals_cover_the_truth_95_times_in_100(seeds):
    trials = np.random.default_rng(seeds).normal(7, 3, (4000, seeds)).tolist()
    assert np.mean([covers(estimate(values), 7) for values in trials]) == pytest.approx(0.95, abs=0.012)


def test_corrected_differences_hold_together_95_times_in_100():
    """Five variants against one baseline, with a shared effect of the seed that dwarfs their own noise."""
    random, effects = np.random.default_rng(0), np.arange(6.0)
    scores = effects[:, None] + random.normal(0, 20, (2000, 1, 3)) + random.normal(0, 1, (2000, 6, 3))
    gaps = (scores[:, 1:] - scores[:, :1]).tolist()

    def all_hold(comparisons):
        return np.mean([all(covers(estimate(g, comparisons), i) for i, g in enumerate(each, 1)) for each in gaps])

    assert all_hold(5) == pytest.approx(0.95, abs=0.015)
    assert all_hold(1) < 0.85


def test_the_table_holds_scipys_paired_intervals_corrected_for_all_its_comparisons(study):
    variants = {"slow": {"system.optimizer.lr": 0.001}, "clipped": {"train.clip": 1}, "idle": {}}
    results = registry.study(study(variants=variants, seeds=[0, 1, 2], logged=["pull"]))
    assert results.comparisons == 4
    for baseline, *others in (results.rows[:3], results.rows[4:7]):
        theirs = list(baseline.values.values())
        assert baseline.mean.bounds == pytest.approx(stats.ttest_1samp(theirs, 0).confidence_interval())
        for row in others:
            test = stats.ttest_rel(list(row.values.values()), theirs)
            assert row.difference.bounds == pytest.approx(test.confidence_interval(1 - 0.05 / 4))
            direction = "higher" if test.statistic > 0 else "lower"
            assert row.verdict == (direction if test.pvalue < 0.05 / 4 else "includes zero")
    assert {"lower", "includes zero"} <= {row.verdict for row in results.rows}
