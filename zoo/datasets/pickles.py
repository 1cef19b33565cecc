"""Reads the pickles that old data sets come in, without running code."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from zoo.core.runtime.reading import reading

HARMLESS = {
    "numpy._core.multiarray": ("scalar",),
    "numpy._core.numeric": ("_frombuffer",),
    "_codecs": ("encode",),
}


def unpickle(path: Path) -> Any:
    """Reads a Python 2 or 3 pickle of plain values, and of NumPy arrays of numbers or text."""
    with reading(path), path.open("rb") as file:
        try:
            return _Unpickler(file, encoding="latin1").load()
        except (TypeError, AttributeError, LookupError, OverflowError, MemoryError) as error:
            raise ValueError("it is damaged, or holds more than data") from error


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if name in HARMLESS.get(module, ()):
            return super().find_class(module, name)
        # NumPy's own would let a file's bytes serve as pointers, in an array of objects.
        match module, name:
            case "numpy", "dtype":
                return _plain_dtype
            case "numpy", "ndarray":
                return None
            case "numpy._core.multiarray", "_reconstruct":
                return lambda *_: np.empty(0, np.uint8)
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not data")


def _plain_dtype(code: str, *_: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(code, copy=True)
    if dtype.kind not in "biufSU":
        raise pickle.UnpicklingError(f"it has an array of {dtype}, which is not data")
    return dtype
