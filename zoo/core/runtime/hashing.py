"""Hashes that identify content."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn


def json_fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def state_fingerprint(module: nn.Module) -> str:
    """A hash of a module's weights, statistics and extra state, on any device."""
    return named_fingerprint(module.state_dict())


def named_fingerprint(state: Mapping[str, Any]) -> str:
    digest = hashlib.sha256()
    for name, value in sorted(state.items()):
        digest.update(name.encode())
        digest.update(_bytes(value) if isinstance(value, Tensor) else json_fingerprint(value).encode())
    return digest.hexdigest()


def values_fingerprint(tensors: Iterable[Tensor]) -> str:
    """A hash of the values alone, for a library's weights, which its next release may rename, reorder or tie."""
    return json_fingerprint(sorted({hashlib.sha256(_bytes(tensor)).hexdigest() for tensor in tensors}))


def _bytes(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data
