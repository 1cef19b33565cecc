"""Runs that earlier releases wrote. Add this release's with: python -m tests.training.stored

Never make an old archive again, nor the file beside it that says how that release went on: they stand for the
folders that users have.
"""

import io
import json
import tarfile
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pytest
import torch

import registry
from tests.support import TINY_AGENT, tiny
from tests.training.systems import SYSTEMS, at_step, crash, spec_of

FOLDER = Path(__file__).resolve().with_name("stored_runs")
FLOW_MATCHING = FOLDER.parents[1] / "released/plugins/flow_matching.py"
HERE = "@HERE@"  # stands for the folder that an archive is unpacked in
KEPT = (".json", ".jsonl", ".safetensors", ".pt", ".npy")
STORED_STEPS, LATER_STEPS = 2, 4  # the second step after a resume is the first that shows the optimiser's state

NARROW = {
    "ddpm": {
        "system.denoiser.multipliers": [1],
        "system.denoiser.attention_levels": [],
        "system.denoiser.width": 4,
        "system.denoiser.groups": 2,
    },
    "ogan": {"system.generator.width": 2, "system.generator.latent_dim": 4, "system.encoder.width": 2},
    "mi_stackgan": {
        "system.generator.width": 2,
        "system.discriminator.width": 1,
        "system.text_encoder.width": 4,
        "system.global_critic": {"convolutions": [2, 2], "width": 4},
        "system.local_critic.width": 4,
    },
    "m2dm": {"stages.tokenizer.system.autoencoder": {"width": 4, "stride": 1}, "system.denoiser.width": 4},
}
NARROW["latent_directions"] = {f"stages.generator.{path}": value for path, value in NARROW["ogan"].items()}
NARROW_M2DM = NARROW["m2dm"] | {"data.max_frames": 12, "data.count": 12}
BERT = {"system.text_encoder": {"type": "pretrained_text", "model": "bert", "width": 4}}
REQUESTS = {
    "ddpm_labels": {"label": "triangle", "guidance": 3},
    "mi_stackgan_bert": {"text": ["a small red circle"]},
    "m2dm_bert": {"text": ["a person walks forward"], "frames": 8},
    "m2dm_stages": {"text": ["a person walks forward"], "frames": 8, "guidance": 2},
}


def drawn(source, name):
    """One sample, flattened."""
    request = REQUESTS.get(name, {})
    count = [] if "text" in request else [1]
    return registry.load(source, precision="fp32", device="cpu").sample(*count, seed=0, **request)[0].flatten()


def unpack(archive):
    """Into the working folder."""
    with tarfile.open(archive) as tar:
        tar.extractall(filter="data")
    for file in Path().rglob("*.json"):
        file.write_bytes(file.read_bytes().replace(HERE.encode(), Path.cwd().as_posix().encode()))


def name_of(archive):
    return archive.name.rpartition("-format")[0]


def sequel_of(archive):
    return archive.with_name(archive.name.replace(".tar.xz", "-resumed.json"))


def resumed(name):
    """Trains the unpacked run further, and returns what it logs and some values of a sample that it then draws."""
    run = registry.train("run", overrides={"train.steps": LATER_STEPS})
    rows = [row for row in run.metrics if row.pop("seconds/step", None) is not None]
    return {"log": rows, "sample": drawn(run, name)[::11][:32].tolist()}


def _plain(name, overrides=None, out="run"):
    return registry.train(spec_of(name, NARROW[name] | (overrides or {}), steps=STORED_STEPS), out)


def _labelled():
    _plain("ddpm", {"system.denoiser.classes": 4, "system.denoiser.init": "pytorch", "system.denoiser.dropout": 0.2})


def _unfinished():
    with pytest.MonkeyPatch.context() as patch, suppress(MemoryError):
        at_step(patch, STORED_STEPS + 1, crash)
        registry.train(spec_of("ogan", NARROW["ogan"], steps=LATER_STEPS, checkpoint_every=STORED_STEPS), "run")


def _directions_over(name):
    _plain(name, out="generator")
    registry.train(tiny("latent_directions"), "run", {"stages.generator": "generator", "train.steps": STORED_STEPS})


def _write_bert():
    import transformers

    words = "[PAD] [UNK] [CLS] [SEP] [MASK] a small large red blue circle square left right person walks forward"
    vocabulary = {word: number for number, word in enumerate(words.split())}
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.BertConfig(
        vocab_size=len(vocabulary), max_position_embeddings=32, initializer_range=0.5, **sizes
    )
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained("bert")
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained("bert")


def _stackgan_with_bert():
    from zoo.training.weights import save_weights

    _write_bert()
    narrow = {path: value for path, value in NARROW["mi_stackgan"].items() if "text_encoder" not in path}
    run = registry.train(spec_of("mi_stackgan", narrow | BERT, steps=STORED_STEPS), "run")
    save_weights(registry.load(run), Path("export.safetensors"), whole=True)


def _m2dm_with_bert():
    _write_bert()
    registry.train(tiny("m2dm"), "run", NARROW_M2DM | BERT | {"train.steps": STORED_STEPS})


def _m2dm_with_stages():
    agent = TINY_AGENT | {"stages.agent.system.ranker.width": 4, "stages.agent.system.ranker.layers": 1}
    registry.train(tiny("m2dm", "m2dm_dynamic"), "run", NARROW_M2DM | agent | {"train.steps": STORED_STEPS})


def _flow_matching():
    system = {
        "type": "flow_matching",
        "network": {"type": "unet", "width": 4, "multipliers": [1], "blocks": 1, "groups": 2, "init": "pytorch"},
        "losses": {"velocity": {"type": "velocity_mse"}},
        "sampler": {"type": "euler", "steps": 3},
        "optimizer": {"type": "adam", "lr": 0.01},
    }
    spec = {"data": SYSTEMS["ddpm"]["data"], "system": system, "train": SYSTEMS["ddpm"]["train"]}
    registry.train(spec, "run", {"system.network.attention_levels": [], "train.steps": STORED_STEPS})


RECIPES = {name: lambda name=name: _plain(name) for name in SYSTEMS} | {
    "ddpm_labels": _labelled,
    "ogan_unfinished": _unfinished,
    "directions_over_ddpm": lambda: _directions_over("ddpm"),
    "directions_over_mi_stackgan": lambda: _directions_over("mi_stackgan"),
    "mi_stackgan_bert": _stackgan_with_bert,
    "m2dm_bert": _m2dm_with_bert,
    "m2dm_stages": _m2dm_with_stages,
    "flow_matching": _flow_matching,
}


def store(name, archive):
    """A run, trimmed to what loading and resuming read, and a sample that it draws."""
    RECIPES[name]()
    np.save("sample.npy", drawn("run", name).numpy())
    unread = ["generator/checkpoints/*", "stages/*/checkpoints/*"] + ([] if name == "m2dm_stages" else ["stages/*/*"])
    with tarfile.open(archive, "x:xz") as tar:
        for path in sorted(Path().rglob("*")):
            if path.suffix in KEPT and not any(map(path.match, unread)):
                content = path.read_bytes()
                if path.suffix == ".json":
                    content = content.replace(Path.cwd().as_posix().encode(), HERE.encode())
                entry = tarfile.TarInfo(path.as_posix())  # no owner and no time
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))


def main(format):
    torch.set_num_threads(1)
    for name in RECIPES:
        if name == "flow_matching":
            registry.load_plugin(FLOW_MATCHING)
        archive = FOLDER / f"{name}-format{format}.tar.xz"
        if not archive.exists():
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                store(name, archive)
            print(f"{archive.name}: {archive.stat().st_size:,} bytes")
        if not sequel_of(archive).exists():
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                unpack(archive)
                sequel_of(archive).write_text(json.dumps(resumed(name)) + "\n")


if __name__ == "__main__":
    from zoo.core.specs.stored import FORMAT

    main(FORMAT)
