"""The contracts of data sets and loggers."""

from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import SkipTest

import numpy as np
import torch
from hypothesis import strategies as st
from PIL import Image
from torch import Tensor

from zoo.contracts.base import SEEDS, Draw, contract, require_close, require_images
from zoo.contracts.members import Member
from zoo.core.errors import ZooError
from zoo.core.runtime.randomness import Draws
from zoo.datasets.base import Batch
from zoo.datasets.images import ImageDataset
from zoo.loggers.base import LoggedRun


@contract("dataset", examples=3)
def declares_a_batch_without_reading(member: Member, draw: Draw) -> None:
    rows = draw(st.integers(1, 8))
    with torch.device("meta"):
        _require_rows(member.create().example(rows), rows)


@contract("dataset", examples=3)
def delivers_what_it_declares(member: Member, draw: Draw) -> None:
    if member.takes("root") and not member.entry.get("root"):
        raise SkipTest(f'"{member.component.name}" reads files: use check() with their "root"')
    dataset = member.create()
    split, twin = dataset.split("train"), member.create().split("train")
    assert split.fingerprint == twin.fingerprint, "the same data has two fingerprints."
    indices = np.array(draw(st.lists(st.integers(0, len(split) - 1), min_size=2, max_size=6)))
    draws, declared = Draws(draw(SEEDS), 1, len(indices)), dataset.example(len(indices))
    batch = split.batch(indices, draws)
    _require_rows(batch, len(indices))
    for name, value in batch.items():
        if isinstance(value, Tensor):
            assert value.isfinite().all(), f'its "{name}" is not finite.'
        if isinstance(like := declared.get(name), Tensor):
            assert (value.dtype, value.ndim) == (like.dtype, like.ndim), f'its "{name}" is unlike its example\'s.'
            assert all(np.less_equal(value.shape, like.shape)), f'its "{name}" is larger than its example\'s.'
    _require_same(twin.batch(indices, draws), batch, "the same draws give two batches.")
    reversed_batch = {name: _reversed(value) for name, value in split.batch(indices[::-1].copy()).items()}
    _require_same(reversed_batch, split.batch(indices), "an example depends on its place in the batch.")
    if "label" in batch:
        assert 0 <= batch["label"].min() <= batch["label"].max() < len(split.classes), "a label has no class."
    if isinstance(dataset, ImageDataset):
        require_images(batch["image"], (len(indices), dataset.channels, dataset.size, dataset.size))


@contract("logger", examples=2)
def follows_a_resumed_run_and_disturbs_nothing(member: Member, draw: Draw) -> None:
    try:
        member.create().check()
    except ZooError as error:
        raise SkipTest(str(error)) from error
    figures = draw(st.dictionaries(st.sampled_from(["loss", "gradient/network", "cosine[a, b]"]), st.floats(-9, 9)))
    with TemporaryDirectory() as folder:
        run, preview = LoggedRun("0a1b2c3d", "run", None, Path(folder), {"seed": 0}), Path(folder, "samples.png")
        Image.new("RGB", (4, 4)).save(preview)
        generator, picture = torch.get_rng_state(), preview.read_bytes()
        for last, logger in [(2, member.create()), (4, member.create())]:
            logger.open(run)
            for step in range(1, last + 1):
                logger.write(step, given := dict(figures), {"samples": preview} if step == 2 else {})
                assert given == figures, "it changes the figures, which other loggers share."
            logger.close(finished=last == 4)
        assert preview.read_bytes() == picture, "it changes a preview."
        assert torch.equal(generator, torch.get_rng_state()), "it draws from the global generator."


def _require_rows(batch: Batch, rows: int) -> None:
    assert batch, "its batch is empty."
    for name, value in batch.items():
        assert len(value) == rows, f'its "{name}" has {len(value)} rows for {rows} examples.'


def _require_same(found: Batch, expected: Batch, claim: str) -> None:
    for name, value in expected.items():
        if isinstance(value, Tensor):
            require_close(found[name], value, claim, 1e-6)
        else:
            assert found[name] == value, claim


def _reversed(value: Tensor | list[object]) -> Tensor | list[object]:
    return value.flip(0) if isinstance(value, Tensor) else value[::-1]
