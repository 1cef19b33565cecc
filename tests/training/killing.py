"""Kills training at random moments, and starts it again."""

import io
import os
import signal
import time
from contextlib import redirect_stderr
from pathlib import Path

import torch

import registry
from tests.training import forking
from tests.training.systems import runs_in


def train_quietly(spec, folder):
    with redirect_stderr(io.StringIO()):
        registry.train(spec, Path(folder, "run"))


def uninterrupted(spec, folder):
    """Trains to the end, and returns the seconds that it took."""
    process = forking.start(train_quietly, spec, folder)
    started = time.monotonic()
    process.join()
    assert process.exitcode == 0
    return time.monotonic() - started


def kill_after(seconds, spec, folder, *, in_checkpoint):
    """Starts or resumes training, and kills it: after a time or, if asked, in the first checkpoint after that.

    Returns the runs that were under way and whether a checkpoint was being written, or None if it ended first.
    """
    earlier = _writing(folder)
    process = forking.start(train_quietly, spec, folder)
    process.join(seconds)
    while in_checkpoint and process.is_alive() and not _writing(folder) - earlier:
        time.sleep(0.0005)
    process.kill()
    process.join()
    assert process.exitcode <= 0
    if process.exitcode == 0:
        return None
    return [name for name, run in runs_in(folder).items() if run.status == "running"], bool(_writing(folder) - earlier)


def _writing(folder):
    return {path for place in ("run", "stages/*") for path in Path(folder).glob(f"{place}/checkpoints/.partial-*")}


def die_in_checkpoint(spec, folder, step):
    """Trains until half of a step's checkpoint is written. The moment does not depend on the machine's speed."""
    save = torch.save

    def half(state, path):
        save(state, path)
        if state["step"] == step:
            os.truncate(path, path.stat().st_size // 2)
            signal.raise_signal(signal.SIGKILL)

    torch.save = half
    registry.train(spec, Path(folder, "run"))


def hold(folder):
    """Holds a run folder's lock until it is killed."""
    with registry.Run(Path(folder)).locked():
        Path("held").touch()
        time.sleep(600)
