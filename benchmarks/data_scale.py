"""Start-up time and memory of image folders at ten times the files, beside a plain listing. For Linux.

Usage: python benchmarks/data_scale.py [COUNT...]
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from zoo.datasets import CaptionedImages, ImageFolder

BATCH = 100


def write(root, count):
    """Random 16×16 images in ten subfolders, with a table of captions."""
    random, names = np.random.default_rng(0), [f"{number % 10}/{number:06d}.png" for number in range(count)]
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (16, 16, 3), np.uint8)).save(root / name)
    (root / "metadata.csv").write_text("file_name,text\n" + "".join(f"{name},picture {name}\n" for name in names))


def listing(root):
    return [(path, path.stat().st_size) for path in sorted(root.rglob("*"))]


def start(root):
    return ImageFolder(root=root, size=64).split("train")


def epoch(root):
    split = start(root)
    for first in range(0, len(split), BATCH):
        split.batch(np.arange(first, min(first + BATCH, len(split))))


def captioned(root):
    return CaptionedImages(root=root, size=64).split("train")


def measure(work, root, warm_up):
    """CPU seconds, and the growth of the peak resident memory in MB."""
    work(warm_up)
    peak, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    work(root)
    return time.process_time() - started, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) / 1000


def main(counts):
    steps = {
        "listing": listing,
        "first start": start,
        "later start": start,
        "later start, captions": captioned,
        "later start and an epoch": epoch,
    }
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ZOO_CACHE"] = f"{scratch}/cache"
        write(warm_up := Path(scratch, "warm-up"), 2 * BATCH)
        for count in counts:
            write(root := Path(scratch, str(count)), count)
            for name, work in steps.items():
                with multiprocessing.get_context("fork").Pool(1) as process:
                    seconds, megabytes = process.apply(measure, (work, root, warm_up))
                print(f"{count:>7,} files  {name:<26}{seconds:6.2f} s {megabytes:6.0f} MB", flush=True)


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [5_000, 50_000])
