"""Reads files from outside, without running code, and names the file in any error."""

import json
import lzma
import pickle
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor

from zoo.core.errors import ZooError

DAMAGE = (
    *(OSError, EOFError, ValueError, pickle.UnpicklingError),
    *(zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile),
)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except ZooError:
        raise
    except DAMAGE as error:
        if isinstance(error, OSError) and error.strerror:  # the system's refusal, which a fresh copy would not mend
            raise ZooError(f"{path} cannot be read: {error.strerror}.") from error
        raise ZooError(f"{path} cannot be read: {str(error).rstrip('.')}. Get a fresh copy of it.") from error


def read_config(path: Path) -> dict[str, Any]:
    with reading(path):
        if not isinstance(config := json.loads(path.read_bytes()), dict):
            raise ValueError("it is not a JSON object")
        return config


def read_saved(path: Path) -> dict[str, Any]:
    """A dictionary of tensors and plain values, from safetensors or from a PyTorch file that holds nothing else."""
    with reading(path):
        try:
            return dict(torch.load(path, map_location="cpu", weights_only=True))
        except (RuntimeError, TypeError, LookupError, pickle.UnpicklingError, safetensors.SafetensorError) as error:
            raise ValueError("it is damaged, or holds more than tensors") from error


def read_tensors(path: Path) -> dict[str, Tensor]:
    """A state dict."""
    stored = read_saved(path)
    with reading(path):
        if not all(isinstance(value, Tensor) for value in stored.values()):
            raise ValueError("it holds more than tensors")
    return {name: value.detach() for name, value in stored.items()}


def read_text(path: Path) -> str:
    """UTF-8, with or without a byte-order mark, and with any line endings."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise ZooError(f"{path}, line {line}: the file is not UTF-8. Save it again as UTF-8.") from error
    except OSError as error:
        raise ZooError(f"{path} cannot be read: {error.strerror}.") from error
    if "\0" in text:
        raise ZooError(f"{path} has zero bytes, so it is not UTF-8 text. Save it again as UTF-8.")
    return text


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank, tidied."""
    return list(filter(None, map(tidy, read_text(path).split("\n"))))


def legible(caption: str) -> str:
    """With a space for each run of U+FFFD. Some of CUB's captions have those for spaces, and BERT deletes them."""
    if "\ufffd" not in caption:
        return caption
    return tidy(caption.replace("\ufffd", " ")) or caption


def tidy(text: str) -> str:
    """With single spaces, accents as one character each, and none of the byte-order marks that joined files have."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").split())
