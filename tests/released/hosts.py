"""Runs that use the released plugins. What the release logged and drew in each is in outcomes.json."""

import json
import sys
from pathlib import Path

import registry

FOLDER = Path(__file__).resolve().parent
TRAIN = {"steps": 2, "batch_size": 4, "log_every": 1, "precision": "fp32", "device": "cpu"}
UNET = {"type": "unet", "width": 8, "multipliers": [1, 1], "blocks": 1, "groups": 4, "init": "pytorch"}
DDPM = {
    "data": {"type": "shapes", "size": 8, "count": 16},
    "system": {
        "type": "ddpm",
        "denoiser": UNET,
        "schedule": {"type": "linear_alpha", "steps": 50},
        "losses": {"denoise": {"type": "noise_mse"}},
        "sampler": {"type": "ddim", "steps": 4},
        "optimizer": {"type": "adam"},
    },
    "train": TRAIN,
}
OWN_DDPM = {
    "data": {"type": "my_dataset", "size": 8, "count": 16},
    "system": {
        "type": "ddpm",
        "denoiser": {"type": "my_architecture", "width": 4},
        "schedule": {"type": "my_schedule", "steps": 50},
        "losses": {"denoise": {"type": "my_loss"}},
        "sampler": {"type": "my_sampler", "steps": 4},
        "optimizer": {"type": "my_optimizer"},
    },
    "train": TRAIN | {"rate": {"type": "my_rate", "peak": 2}},
    "metrics": {"contrast": {"type": "my_metric", "samples": 4}},
    "loggers": {"csv": {"type": "my_logger"}},
}
OWN_SYSTEM = {
    "data": {"type": "shapes", "size": 16, "count": 16},
    "system": {
        "type": "my_system",
        "generator": {"type": "dcgan_generator", "latent_dim": 8, "width": 4},
        "losses": {"nearest": {"type": "x0_mse"}},
        "optimizer": {"type": "adam"},
    },
    "train": TRAIN,
    "metrics": {"contrast": {"type": "my_metric", "samples": 4}},
}
DIRECTIONS = {
    "stages": {"generator": OWN_SYSTEM},
    "system": {
        "type": "latent_directions",
        "edits": {"warmth": {"type": "my_edit"}},
        "losses": {"single": {"type": "single_edits"}},
    },
    "train": TRAIN,
}
STACKGAN = {
    "extends": "specs/quick/mi_stackgan.json",
    "data": {"size": 16, "count": 16},
    "system": {
        "text_encoder": {"width": 8, "vocabulary": 40},
        "generator": {"width": 4, "condition_dim": 4, "noise_dim": 3},
        "discriminator": {"width": 4},
    },
    "train": TRAIN,
    "metrics": "$remove",
}
TOKENIZER = {"autoencoder": {"width": 8, "decoder_layers": 1}, "codebook": {"codes": 16, "width": 4}}
M2DM = {
    "extends": "specs/quick/m2dm.json",
    "data": {"count": 12},
    "stages": {"tokenizer": {"system": TOKENIZER, "train": TRAIN, "metrics": "$remove"}},
    "system": {"text_encoder": {"width": 8}, "denoiser": {"width": 8, "layers": 1}, "schedule": {"steps": 5}},
    "train": TRAIN,
    "metrics": "$remove",
}
FLOW = {
    "extends": "flow_matching.json",
    "data": {"size": 8, "count": 16},
    "system": {"network": {"width": 8}, "sampler": {"steps": 3}, "optimizer": {"type": "adam"}},
    "train": TRAIN,
}
HOSTS = {
    "own parts in a DDPM": (OWN_DDPM, {}),
    "own schedule": (DDPM, {"system.schedule": {"type": "my_schedule", "steps": 50}, "system.prediction": "v"}),
    "own sampler": (DDPM, {"system.sampler": {"type": "my_sampler", "steps": 4}}),
    "log_cosh": (DDPM, {"system.losses.denoise": {"type": "log_cosh"}}),
    "own system": (OWN_SYSTEM, {}),
    "own edit": (DIRECTIONS, {}),
    "own estimator": (STACKGAN, {"system.estimator": {"type": "my_estimator"}}),
    "own scorer": (M2DM, {"system.scorer": {"type": "my_scorer"}}),
    "flow_matching": (FLOW, {}),
}


def load_plugins():
    for file in sorted(Path().glob("*.py")):
        if not file.name.startswith("test_"):
            registry.load_plugin(file)


def outcome(name):
    """What a host logs and scores, and some values of a sample."""
    spec, overrides = HOSTS[name]
    run = registry.train(spec, f"runs/{name}", overrides)
    found = {}
    for row in run.metrics:
        values = {row["name"]: row["value"]} if "metric" in row else row
        found |= {f"{key} at {row['step']}": value for key, value in values.items() if "step" not in key}
    request = {"text": ["a person walks forward"], "frames": 8} if spec is M2DM else {"n": 1}
    sample = registry.load(run, precision="fp32", device="cpu").sample(seed=0, **request)[0]
    return found | {f"sample {k}": value for k, value in enumerate(sample.flatten()[::23][:8].tolist())}


if __name__ == "__main__":  # in a copy of plugins/, under the release
    load_plugins()
    json.dump({name: outcome(name) for name in HOSTS}, sys.stdout, indent=1)
