"""Reads the published layout of BigGAN-deep: pytorch_model.bin beside config.json."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from zoo.core.errors import ZooError, brief
from zoo.core.runtime.hub import as_local
from zoo.core.runtime.reading import read_config, read_tensors

FILES = ("config.json", "pytorch_model.bin")


def read_checkpoint(source: str, config: Mapping[str, Any], shapes: Mapping[str, torch.Size]) -> dict[str, Tensor]:
    """The tensors named in `shapes`, from a checkpoint that must have this config, all of them, and no others."""
    folder = as_local(source, *FILES)
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise ZooError(f"{source} has no {' or '.join(missing)}. Give a folder with {' and '.join(FILES)}.")
    found = read_config(folder / "config.json")
    for key, value in config.items():
        if found.get(key) != value:
            fix = "Set the generator's size, width, latent_dim and classes to match the checkpoint."
            raise ZooError(f"{source} has {key} = {brief(found.get(key))}, but the spec gives {brief(value)}. {fix}")

    stored = read_tensors(folder / "pytorch_model.bin")
    state = {name.removeprefix("generator.").replace("snconv1x1_", ""): value for name, value in stored.items()}
    for layer in [name.removesuffix("_orig") for name in state if name.endswith(".weight_orig")]:
        if f"{layer}_u" in state and f"{layer}_v" in state:
            weight, u, v = (state.pop(f"{layer}_{part}") for part in ("orig", "u", "v"))
            state[layer] = weight / torch.dot(u, torch.mv(weight.flatten(1), v))
    state |= {name: value[:3] for name, value in state.items() if name.startswith("conv_to_rgb.")}
    wrong = [name for name in {*shapes, *state} if name not in state or state[name].shape != shapes.get(name)]
    if wrong:
        raise ZooError(
            f"{source} is not BigGAN-deep: {len(wrong)} tensors differ, such as {', '.join(sorted(wrong)[:3])}."
        )
    return state
