"""Translates between specs and the configurations of diffusers' UNet2DModel and DDPMScheduler."""

import math
from collections.abc import Mapping
from typing import Any

import torch

from zoo.core.errors import ZooError, brief
from zoo.samplers.gaussian import Ancestral
from zoo.schedules.base import NoiseSchedule
from zoo.schedules.gaussian import Cosine, LinearAlpha, LinearBeta
from zoo.spaces.standard import Pixels
from zoo.systems.diffusion import ImageDiffusion

Config = dict[str, Any]

PREDICTIONS = {"epsilon": "noise", "sample": "x0", "v_prediction": "v"}
VARIANCES = {"fixed_small": "small", "fixed_large": "large", "fixed_small_log": "small"}

# Options that we translate, with diffusers' defaults.
UNET_DEFAULTS: Config = {
    "sample_size": None,
    "in_channels": 3,
    "out_channels": 3,
    "freq_shift": 0,
    "flip_sin_to_cos": True,
    "down_block_types": ["DownBlock2D", *["AttnDownBlock2D"] * 3],
    "up_block_types": [*["AttnUpBlock2D"] * 3, "UpBlock2D"],
    "block_out_channels": [224, 448, 672, 896],
    "layers_per_block": 2,
    "downsample_padding": 1,
    "dropout": 0.0,
    "attention_head_dim": 8,
    "norm_num_groups": 32,
    "norm_eps": 1e-5,
}
SCHEDULER_DEFAULTS: Config = {
    "num_train_timesteps": 1000,
    "beta_start": 1e-4,
    "beta_end": 0.02,
    "beta_schedule": "linear",
    "variance_type": "fixed_small",
    "clip_sample": True,
    "prediction_type": "epsilon",
}
# Options that may have only certain values.
UNET_SUPPORTED: Mapping[str, list[Any]] = {
    "_class_name": ["UNet2DModel"],
    "act_fn": ["silu", "swish"],
    "add_attention": [True],
    "center_input_sample": [False],
    "class_embed_type": [None],
    "downsample_padding": [0, 1],
    "downsample_type": ["conv"],
    "freq_shift": [0, 1],
    "mid_block_scale_factor": [1],
    "mid_block_type": ["UNetMidBlock2D"],
    "num_class_embeds": [None],
    "resnet_time_scale_shift": ["default"],
    "time_embedding_type": ["positional"],
    "upsample_type": ["conv"],
}
SCHEDULER_SUPPORTED: Mapping[str, list[Any]] = {
    "_class_name": ["DDPMScheduler", "DDIMScheduler"],
    "beta_schedule": ["linear", "squaredcos_cap_v2"],
    "clip_sample_range": [1],
    "predict_epsilon": [True],
    "prediction_type": list(PREDICTIONS),
    "rescale_betas_zero_snr": [False],
    "thresholding": [False],
    "trained_betas": [None],
    "variance_type": list(VARIANCES),
}
# Options that change neither the network nor the forward process, given the values above.
UNET_INERT = {"num_train_timesteps"}
SCHEDULER_INERT = {
    *("dynamic_thresholding_ratio", "sample_max_value", "set_alpha_to_one", "steps_offset"),
    *("tensor_format", "timestep_spacing"),
}


def to_spec(unet: Config, scheduler: Config) -> Config:
    """The spec of a diffusers model. Raises a `ZooError` that names each option that we cannot honour."""
    unet, scheduler = UNET_DEFAULTS | unet, SCHEDULER_DEFAULTS | scheduler
    widths, size = unet["block_out_channels"], unet["sample_size"]
    size = size[0] if isinstance(size, list) else size
    levels = [level for level, block in enumerate(unet["down_block_types"]) if "Attn" in block]
    dependent: Config = {key: [value] for key, value in _blocks(len(widths), levels).items()} | {
        "attn_norm_num_groups": [None, unet["norm_num_groups"]],
        "block_out_channels": [[width - width % widths[0] for width in widths]],
        "out_channels": [unet["in_channels"]],
        "sample_size": [size or 32, [size, size]],
        "time_embedding_dim": [None, 4 * widths[0]],
    }
    refused = [
        *_refusals(unet, {**UNET_SUPPORTED, **dependent}, UNET_DEFAULTS.keys() | UNET_INERT),
        *_refusals(scheduler, SCHEDULER_SUPPORTED, SCHEDULER_DEFAULTS.keys() | SCHEDULER_INERT),
    ]
    if refused:
        raise ZooError("\n  ".join(["it uses diffusers options that are not supported:", *refused]))

    prediction, steps = PREDICTIONS[scheduler["prediction_type"]], scheduler["num_train_timesteps"]
    sampler: Config = {"type": "ancestral", "variance": VARIANCES[scheduler["variance_type"]]}
    if scheduler.get("_class_name") == "DDIMScheduler":
        sampler = {"type": "ddim", "steps": min(50, steps)}
    system = {
        "type": "ddpm",
        "size": size,
        "channels": unet["in_channels"],
        "denoiser": {
            "type": "unet",
            "channels": unet["in_channels"],
            "width": widths[0],
            "multipliers": [width // widths[0] for width in widths],
            "blocks": unet["layers_per_block"],
            "attention_levels": levels,
            "dropout": unet["dropout"],
            "groups": unet["norm_num_groups"],
            "norm_epsilon": unet["norm_eps"],
            "head_width": unet["attention_head_dim"],
            "frequency_shift": unet["freq_shift"],
            "downsample_padding": "both" if unet["downsample_padding"] else "end",
        },
        "schedule": _schedule_entry(scheduler),
        "prediction": prediction,
        "losses": {"denoise": {"type": f"{prediction}_mse"}},
        "sampler": sampler | {"clip": scheduler["clip_sample"]},
    }
    return {"description": "Imported from diffusers", "system": system}


def from_system(system: ImageDiffusion) -> tuple[Config, Config]:
    """The configurations of the network and of the scheduler."""
    assert system.spec is not None
    unet = system.spec.system.model_dump()["denoiser"]
    if unet["type"] != "unet":
        raise ZooError(f'diffusers has no counterpart of the denoiser "{unet["type"]}". Export as safetensors.')
    if system.is_conditional:
        raise ZooError("diffusers' DDPMPipeline takes no labels or text, and this model does. Export as safetensors.")
    if not isinstance(system.schedule, NoiseSchedule) or system.prediction not in PREDICTIONS.values():
        raise ZooError("diffusers' DDPMPipeline has no such schedule or prediction. Export as safetensors.")
    if not isinstance(system.space, Pixels):
        raise ZooError("diffusers' DDPMPipeline works on pixels, and this model does not. Export as safetensors.")
    network = _blocks(len(unet["multipliers"]), unet["attention_levels"]) | {
        "_class_name": "UNet2DModel",
        "sample_size": system.size,
        "in_channels": system.channels,
        "out_channels": system.channels,
        "freq_shift": unet["frequency_shift"],
        "flip_sin_to_cos": False,
        "block_out_channels": [unet["width"] * multiplier for multiplier in unet["multipliers"]],
        "layers_per_block": unet["blocks"],
        "downsample_padding": int(unet["downsample_padding"] == "both"),
        "dropout": unet["dropout"],
        "attention_head_dim": unet["head_width"],
        "norm_num_groups": unet["groups"],
        "norm_eps": unet["norm_epsilon"],
    }
    ancestral = system.sampler if isinstance(system.sampler, Ancestral) else Ancestral(variance="small")
    scheduler = _schedule_options(system.schedule.variances) | {
        "_class_name": "DDPMScheduler",
        "num_train_timesteps": system.schedule.steps,
        "variance_type": f"fixed_{ancestral.variance}",
        "clip_sample": ancestral.clip,
        "prediction_type": next(theirs for theirs, ours in PREDICTIONS.items() if ours == system.prediction),
    }
    return network, scheduler


def _refusals(config: Config, supported: Mapping[str, list[Any]], free: set[str]) -> list[str]:
    refused = []
    for key, value in config.items():
        if key in supported and value not in supported[key]:
            refused.append(f"{key} = {brief(value)} (supported: {' or '.join(map(brief, supported[key]))})")
        elif key not in supported and key not in free and not key.startswith("_") and value is not None:
            refused.append(f"{key} = {brief(value)} (an unknown option)")
    return refused


def _blocks(count: int, attention_levels: list[int]) -> Config:
    prefixes = ["Attn" if level in attention_levels else "" for level in range(count)]
    return {
        "down_block_types": [f"{prefix}DownBlock2D" for prefix in prefixes],
        "up_block_types": [f"{prefix}UpBlock2D" for prefix in reversed(prefixes)],
    }


def _schedule_entry(scheduler: Config) -> Config:
    steps, start, end = (scheduler[key] for key in ("num_train_timesteps", "beta_start", "beta_end"))
    if scheduler["beta_schedule"] != "linear":
        return {"type": "cosine", "steps": steps}
    if steps > 20 and all(map(math.isclose, (start, end), LinearAlpha(steps=steps).variances[[0, -1]])):
        return {"type": "linear_alpha", "steps": steps}
    return {"type": "linear_beta", "steps": steps, "start": start, "end": end}


def _schedule_options(variances: torch.Tensor) -> Config:
    steps, start, end = len(variances), float(variances[0]), float(variances[-1])
    if torch.allclose(variances, LinearBeta(steps=steps, start=start, end=end).variances, atol=0):
        return {"beta_schedule": "linear", "beta_start": start, "beta_end": end}
    if torch.allclose(variances, Cosine(steps=steps).variances, atol=0):
        return {"beta_schedule": "squaredcos_cap_v2"}
    return {"trained_betas": variances.tolist()}
