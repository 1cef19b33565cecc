"""Image files that are checked once, and then decoded on demand."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import chain
from pathlib import Path

import torch

from zoo.core.errors import ZooError, listed
from zoo.core.files import cache_folder, write_text
from zoo.core.progress import progress
from zoo.datasets.images import Pixels
from zoo.datasets.sources import stamp

MEMORY_BYTES = 1 << 30
"""Decoded images are kept in memory up to this size; the rest are decoded again when needed."""
FILES_PER_TASK = 64


def open_files(
    files: Sequence[Path], decode: Callable[[int], Pixels], image_bytes: int
) -> tuple[Callable[[int], Pixels], str]:
    """`decode` behind a cache, and a hash of the files' content.

    Every file is decoded once, so that a bad one is named now and not hours in. That is not repeated until
    a file is moved or modified.
    """
    cached = lru_cache(maxsize=MEMORY_BYTES // image_bytes)(decode)

    def check(index: int) -> bytes | ZooError:
        try:
            cached(index)
        except ZooError as error:
            return error
        with files[index].open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    record = cache_folder("fingerprints") / stamp(files)
    if not record.exists():
        tasks = [range(len(files))[start : start + FILES_PER_TASK] for start in range(0, len(files), FILES_PER_TASK)]
        digest, errors = hashlib.sha256(), []
        with ThreadPoolExecutor(torch.get_num_threads()) as pool, progress("checking", len(files)) as advance:
            for result in chain.from_iterable(pool.map(lambda task: list(map(check, task)), tasks)):
                if isinstance(result, ZooError):
                    errors.append(result)
                else:
                    digest.update(result)
                advance()
        if errors:
            raise ZooError(f"{len(errors)} of the images cannot be read. Convert or remove them:{listed(errors)}")
        write_text(record, digest.hexdigest())
    return cached, record.read_text()
