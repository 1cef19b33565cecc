"""Hashes that identify content."""

import hashlib
import json
from typing import Any

import torch
from torch import Tensor, nn


def json_fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def state_fingerprint(module: nn.Module) -> str:
    """A hash of a module's weights, statistics and extra state, on any device."""
    digest = hashlib.sha256()
    for name, value in sorted(module.state_dict().items()):
        digest.update(name.encode())
        if isinstance(value, Tensor):
            digest.update(value.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        else:
            digest.update(json_fingerprint(value).encode())
    return digest.hexdigest()
