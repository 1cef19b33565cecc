"""Peak memory over a long run of each system, and for many samples.

    python -m benchmarks.memory [training|sampling [SYSTEM...]]

The models are tiny, so that whatever grows is not hidden beside them. Each figure is from a process of its own.
"""

import resource
import sys
import tempfile
from contextlib import chdir, redirect_stdout, suppress
from multiprocessing import Pipe
from pathlib import Path
from unittest.mock import patch

import registry
from tests.training import forking
from tests.training.systems import SYSTEMS, spec_of
from zoo.cli import main
from zoo.core.runtime.allocator import keep_freed_memory
from zoo.training.learner import Learner

STEPS = (300, 3000)
LONGER = {"ogan": (*STEPS, 12_000)}
SAMPLES = (5000, 50_000)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def apart(function, *arguments):
    """What a function returns in a new process."""
    ours, theirs = Pipe()
    process = forking.start(_answer, theirs, function, arguments, RANK="quiet")
    theirs.close()
    answer = ours.recv()
    process.join()
    return answer


def _answer(pipe, function, arguments) -> None:
    pipe.send(function(*arguments))


def long_run(name: str, steps: tuple[int, ...]) -> list[float]:
    spec = spec_of(name, steps=2, log_every=10, checkpoint_every=100, preview_every=200, evaluate_every=200)
    keep_freed_memory()  # as the command does
    take_step, peaks = Learner.take_step, []

    def watched(learner, parts):
        if learner.step + 1 in steps:
            peaks.append(peak_megabytes())
        return take_step(learner, parts)

    with patch.object(Learner, "take_step", watched):
        registry.train(spec, name, {"train.steps": steps[-1], "loggers.board": {"type": "tensorboard"}})
    return peaks


def many_samples(name: str, n: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        with suppress(SystemExit), redirect_stdout(None):
            main(["sample", f"brief-{name}", "-n", str(n), "--out", out, "--precision", "fp32"])
        peak = peak_megabytes()  # before listing the files, which takes more than drawing them
        assert len(list(Path(out).iterdir())) > n
    return peak


def training(names: list[str]) -> None:
    for name in names:
        steps = LONGER.get(name, STEPS)
        peaks = zip(apart(long_run, name, steps), steps, strict=True)
        print(f"{name}: {', '.join(f'{peak:.1f} MB by step {step:,}' for peak, step in peaks)}", flush=True)


def sampling(names: list[str]) -> None:
    for name in names:
        apart(registry.train, spec_of(name, steps=1), f"brief-{name}")
        peaks = (f"{apart(many_samples, name, n):.1f} MB for {n:,} samples" for n in SAMPLES)
        print(f"{name}: {', '.join(peaks)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for measure in (training, sampling):
            if sys.argv[1:2] in ([], [measure.__name__]):
                measure(sys.argv[2:] or list(SYSTEMS))
