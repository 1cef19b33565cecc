"""Image files that are checked once, and then decoded on demand."""

import hashlib
import json
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from zoo.core.errors import ZooError, listed
from zoo.core.runtime.files import cache_folder, write_text
from zoo.core.runtime.progress import note, progress
from zoo.datasets.decoding import Peak, has_more_pictures, open_picture
from zoo.datasets.holdout import Keys
from zoo.datasets.pixels import Pixels
from zoo.datasets.sources import stamp

KEPT_BYTES = 1 << 30
FILES_PER_TASK = 64


class DecodedImages:
    """Gives an image's pixels by index, and keeps the first `KEPT_BYTES` of them from being decoded again.

    They lie in a nameless temporary file, which the system caches, so that the process does not grow.
    """

    def __init__(self, count: int, decode: Callable[[int], Pixels]) -> None:
        self._decode, self._lock, self._end = decode, threading.Lock(), 0
        self._places = np.zeros((count, 4), np.int64)  # offset and shape; zeros if not kept
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __call__(self, index: int) -> Pixels:
        with self._lock:
            offset, *shape = self._places[index].tolist()
            if all(shape):
                pixels = np.empty(shape, np.uint8)
                self._file.seek(offset)
                self._file.readinto(pixels.data)
                return pixels
        self.keep(index, pixels := self._decode(index))
        return pixels

    def keep(self, index: int, pixels: Pixels) -> None:
        with self._lock, suppress(OSError):  # a full disk only costs speed
            self._file.seek(self._end)
            if self._end + pixels.size <= KEPT_BYTES and self._file.write(pixels.tobytes()) == pixels.size:
                self._places[index] = self._end, *pixels.shape
                self._end += pixels.size


class CheckedFiles:
    """Image files, each decoded once, so that a bad one is named now and not hours in.

    That is not repeated until a file is moved or modified.

    Args:
        fit: Crops and resizes the image at an index.

    Attributes:
        pixels: Gives what `fit` makes of the image at an index.
        fingerprint: A hash of the files' content.
        peaks: Of the 16-bit files.
        bits: How many bits those use. Set it before asking for their pixels.
    """

    def __init__(self, files: Sequence[Path], channels: int, fit: Callable[[int, Image.Image], Pixels]) -> None:
        self._files, self._channels, self._fit, self.bits = files, channels, fit, 16
        self.pixels = DecodedImages(len(files), self._decode)
        record = cache_folder("fingerprints") / f"{stamp(files)}.json"
        if not record.exists():
            write_text(record, json.dumps(self._check_all()))
        facts = json.loads(record.read_bytes())
        self.fingerprint: str = facts["fingerprint"]
        self.keys: Keys = np.array(facts["keys"], np.uint64)
        self.peaks = {files[index]: Peak(*peak) for index, peak in facts["peaks"]}

    def _decode(self, index: int) -> Pixels:
        return self._fit(index, open_picture(self._files[index]).in_bytes(self._channels, self.bits))

    def _check_all(self) -> dict[str, Any]:
        files, digest, keys = self._files, hashlib.sha256(), [0] * len(self._files)
        errors, animated, peaks = [], [], []

        def check(index: int) -> bytes | ZooError:
            try:
                picture = open_picture(files[index])
                if picture.peak:  # its pixels wait until the depth is known
                    peaks.append((index, picture.peak))
                else:
                    self.pixels.keep(index, self._fit(index, picture.in_bytes(self._channels)))
            except ZooError as error:
                return error
            keys[index] = picture.key
            if has_more_pictures(files[index]):
                animated.append(files[index])
            with files[index].open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()

        tasks = [range(len(files))[start : start + FILES_PER_TASK] for start in range(0, len(files), FILES_PER_TASK)]
        with ThreadPoolExecutor(torch.get_num_threads()) as pool, progress("checking", len(files)) as advance:
            for result in chain.from_iterable(pool.map(lambda task: list(map(check, task)), tasks)):
                if isinstance(result, ZooError):
                    errors.append(result)
                else:
                    digest.update(result)
                advance()
        if errors:
            raise ZooError(f"{len(errors)} of the images cannot be read. Convert or remove them:{listed(errors)}")
        if animated:
            note(f"Only the first frame or page is read of these:{listed(sorted(animated), 5)}")
        return {"fingerprint": digest.hexdigest(), "keys": keys, "peaks": sorted(peaks)}
