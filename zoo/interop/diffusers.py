"""Reads and writes diffusers' DDPM folders, without importing diffusers."""

import json
import re
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from zoo.architectures.unet import Block, UNet
from zoo.core.errors import ZooError
from zoo.core.runtime.files import atomic
from zoo.core.runtime.hub import as_local
from zoo.core.runtime.reading import read_config, read_tensors
from zoo.core.specs.building import build_parts
from zoo.core.specs.resolving import resolve_stored
from zoo.interop.diffusers_config import UNET_DEFAULTS, from_system, to_spec
from zoo.systems.base import System
from zoo.systems.diffusion import ImageDiffusion

WEIGHTS = "diffusion_pytorch_model"
OUTER_LAYERS = {
    "time.first": "time_embedding.linear_1",
    "time.second": "time_embedding.linear_2",
    "stem": "conv_in",
    "head_norm": "conv_norm_out",
    "head": "conv_out",
}
RESIDUAL_LAYERS = {
    **{name: name for name in ("norm1", "conv1", "norm2", "conv2")},
    "shift": "time_emb_proj",
    "shortcut": "conv_shortcut",
}
ATTENTION_LAYERS = {"norm": ["group_norm"], "qkv": ["to_q", "to_k", "to_v"], "out": ["to_out.0"]}
# The published checkpoints predate diffusers' present names.
EARLIER_NAMES = {"query": "to_q", "key": "to_k", "value": "to_v", "proj_attn": "to_out.0"}


def is_diffusers(folder: Path) -> bool:
    return _network_folder(folder) is not None


def read_diffusers(source: str, folder: Path) -> System:
    """Loads a pipeline's folder strictly, whether it is flat or has `unet/` and `scheduler/`.

    A hub model's weights are downloaded only once its configurations, already in `folder`, are accepted.
    """
    network = _network_folder(folder)
    assert network is not None
    places = [folder / "scheduler", folder, *([folder.parent / "scheduler"] if folder.name == "unet" else [])]
    schedulers = [file for place in places if (file := place / "scheduler_config.json").is_file()]
    if not schedulers:
        raise ZooError(f"{folder} has no scheduler_config.json, so its schedule is unknown. Save the whole pipeline.")
    unet = read_config(network / "config.json")
    index = read_config(folder / "model_index.json") if (folder / "model_index.json").is_file() else {}
    if others := [name for name, part in index.items() if isinstance(part, list) and name not in ("unet", "scheduler")]:
        raise ZooError(f"{folder} is a pipeline with {', '.join(others)}. Only a unet and a scheduler are supported.")
    scheduler = read_config(schedulers[0])
    try:
        spec = to_spec(unet, scheduler)
    except ZooError as error:
        raise ZooError(f"{source}: {error}") from error
    system: ImageDiffusion = build_parts(resolve_stored(spec, str(folder))).system
    assert isinstance(system.denoiser, UNet)

    theirs, names = _read_weights(source, folder, network), _their_names(system.denoiser)
    if wrong := sorted(theirs.keys() ^ {name for group in names.values() for name in group}):
        raise ZooError(f"The weights in {network} do not fit its config.json: {', '.join(wrong[:4])} differ.")
    state = {ours: torch.cat([theirs[name] for name in group]) for ours, group in names.items()}
    if (UNET_DEFAULTS | unet)["flip_sin_to_cos"]:  # cosines first: swap the halves that read them instead
        first = state["time.first.weight"]
        state["time.first.weight"] = first.roll(first.shape[1] // 2, dims=1)
    try:
        system.denoiser.load_state_dict(state)
    except RuntimeError as error:
        raise ZooError(f"The weights in {network} do not fit its config.json: {str(error)[:300]}") from error
    return system


def write_diffusers(system: System, folder: Path) -> None:
    """Writes a new folder that `DDPMPipeline.from_pretrained` opens."""
    if not isinstance(system, ImageDiffusion):
        raise ZooError("Only a diffusion model of images can be exported to diffusers. Export as safetensors.")
    unet, scheduler = from_system(system)
    assert isinstance(system.denoiser, UNet)
    state = system.denoiser.state_dict()
    tensors = {
        name: part.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for ours, group in _their_names(system.denoiser).items()
        for name, part in zip(group, state[ours].chunk(len(group)), strict=True)
    }
    index = {
        "_class_name": "DDPMPipeline",
        "scheduler": ["diffusers", "DDPMScheduler"],
        "unet": ["diffusers", "UNet2DModel"],
    }
    configs = {
        "model_index.json": index,
        "unet/config.json": unet,
        "scheduler/scheduler_config.json": scheduler,
    }
    with atomic(folder) as draft:
        for name, config in configs.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
        (draft / "unet" / f"{WEIGHTS}.safetensors").write_bytes(safetensors.torch.save(tensors, {"format": "pt"}))


def _their_names(unet: UNet) -> dict[str, list[str]]:
    """For each of our tensors, the tensors of diffusers' network that stack into it."""
    layers = {ours: [theirs] for ours, theirs in OUTER_LAYERS.items()}
    for path in ("down", "middle", "up"):
        level = position = 0
        for index, layer in enumerate(unet.get_submodule(path).children()):
            ours, theirs = f"{path}.{index}", "mid_block" if path == "middle" else f"{path}_blocks.{level}"
            if not isinstance(layer, Block):
                layers[ours] = [f"{theirs}.{path}samplers.0.conv"]
                level, position = level + 1, 0
                continue
            for name, other in RESIDUAL_LAYERS.items():
                layers[f"{ours}.{name}"] = [f"{theirs}.resnets.{position}.{other}"]
            for name, others in ATTENTION_LAYERS.items():
                layers[f"{ours}.attention.{name}"] = [f"{theirs}.attentions.{position}.{other}" for other in others]
            position += 1
    split = {name: name.rpartition(".") for name in unet.state_dict()}
    return {name: [f"{theirs}.{kind}" for theirs in layers[layer]] for name, (layer, _, kind) in split.items()}


def _network_folder(folder: Path) -> Path | None:
    return next((place for place in (folder / "unet", folder) if (place / "config.json").is_file()), None)


def _read_weights(source: str, folder: Path, network: Path) -> dict[str, Tensor]:
    for suffix in ("safetensors", "bin"):
        file = network / f"{WEIGHTS}.{suffix}"
        as_local(source, file.relative_to(folder).as_posix())
        if file.is_file():
            earlier = re.compile(rf"(?<=\.)({'|'.join(EARLIER_NAMES)})(?=\.)")
            tensors = read_tensors(file)
            return {earlier.sub(lambda match: EARLIER_NAMES[match[1]], name): value for name, value in tensors.items()}
    raise ZooError(f"{network} has no {WEIGHTS}.safetensors or .bin.")
