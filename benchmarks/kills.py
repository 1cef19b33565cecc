"""Kills each system's training with SIGKILL at random moments, and compares the end with an uninterrupted run.

    python -m benchmarks.kills [KILLS [SYSTEM...]]

One kill in three waits, from its random moment, for the next checkpoint to be under way.
"""

import random
import sys
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path

from tests.training.killing import kill_after, uninterrupted
from tests.training.systems import SYSTEMS, outcome, spec_of


def survey(name: str, wanted: int, folder: Path) -> str:
    spec = spec_of(name, steps=30, log_every=2, checkpoint_every=3, preview_every=10, evaluate_every=15)
    seconds = uninterrupted(spec, folder / "straight")
    expected, chance, places = outcome(folder / "straight"), random.Random(name), Counter()
    kills = in_checkpoints = 0
    for trial in count(1):
        while kills < wanted or len(places.keys() & expected.keys()) < len(expected):
            delay = chance.uniform(0, seconds / 2)
            hit = kill_after(delay, spec, folder / str(trial), in_checkpoint=kills % 3 == 0)
            if hit is None:
                break
            places.update(hit[0] or ["outside the loop"])
            kills, in_checkpoints = kills + 1, in_checkpoints + hit[1]
        else:
            hit = uninterrupted(spec, folder / str(trial))
        if outcome(folder / str(trial)) != expected:
            raise SystemExit(f"{name}: run {trial} differs from the uninterrupted one")
        if hit is not None:
            break
    where = ", ".join(f"{place} {number}" for place, number in places.items())
    return f"{name}: {kills} kills ({where}), {in_checkpoints} inside a checkpoint write; all {trial} runs identical"


if __name__ == "__main__":
    for system in sys.argv[2:] or SYSTEMS:
        with tempfile.TemporaryDirectory() as scratch:
            print(survey(system, int(sys.argv[1]) if sys.argv[1:] else 24, Path(scratch)), flush=True)
