"""Start-up time and memory of a motion folder at ten times the clips, beside a plain listing. For Linux.

Usage: python -m benchmarks.motion_scale [COUNT...]
"""

import multiprocessing
import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks.data_scale import BATCH, listing, measure
from zoo.datasets import Gaits, MotionFolder


def write(root, count):
    """Joint arrays of two to four seconds, each with a caption beside it."""
    root.mkdir()
    motions = [Gaits().joints("train", number).numpy() for number in range(20)]
    for number in range(count):
        np.save(root / f"{number:06d}.npy", motions[number % len(motions)])
        (root / f"{number:06d}.txt").write_text(f"a person does thing {number}\n")


def start(root):
    return MotionFolder(root=root).split("train")


def epoch(root):
    """The growth of the process's own memory in MB. Pages of the mapped cache, which the system may drop, are not."""

    def own():
        return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000

    before, split = own(), start(root)
    for first in range(0, len(split), BATCH):
        split.batch(np.arange(first, min(first + BATCH, len(split))))
    return own() - before


def apart(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as process:
        return process.apply(function, arguments)


def main(counts):
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ZOO_CACHE"] = f"{scratch}/cache"
        write(warm_up := Path(scratch, "warm-up"), 20)
        for count in counts:
            write(root := Path(scratch, str(count)), count)
            for name, work in {"listing": listing, "first start": start, "later start": start}.items():
                seconds, megabytes = apart(measure, work, root, warm_up)
                print(f"{count:>7,} clips  {name:<26}{seconds:6.2f} s {megabytes:6.0f} MB", flush=True)
            print(f"{count:>7,} clips  {'later start and an epoch':<35}{apart(epoch, root):6.0f} MB", flush=True)


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [4_000, 40_000])
