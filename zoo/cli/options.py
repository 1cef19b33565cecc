"""Arguments and options that several commands take."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from zoo.core.errors import ZooError

PYTHONIC = {"None": None, "True": True, "False": False}

SpecFile = Annotated[str, Argument(metavar="SPEC", help="A spec file; specs/... also finds the bundled ones.")]
Source = Annotated[
    str,
    Argument(metavar="SOURCE", help="A run folder, a .safetensors file, a diffusers folder or hf:owner/name."),
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="PATH=VALUE", help="Overrides a value; VALUE is JSON or plain text."),
]
Data = Annotated[
    str | None,
    Option("--data", metavar="[TYPE:]PATH", help="Sets the data's root, and with TYPE: the data set."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Seed = Annotated[int, Option(help="Seeds the noise.")]
Guidance = Annotated[float | None, Option(help="Classifier-free guidance; 1 is none.")]
Precision = Annotated[str, Option(metavar="auto|fp32|bf16", help="auto takes bf16 where the hardware has it.")]
Device = Annotated[str, Option(help="Such as cpu, cuda:1 or mps; auto takes the accelerator.")]
Compile = Annotated[bool, Option("--compile", help="Compile a diffusion model's network first, which takes a minute.")]
SamplerName = Annotated[
    str | None, Option("--sampler", help="""A sampler's name, or its entry: '{"type": "ddim", "eta": 1}'.""")
]
OutFolder = Annotated[Path | None, Option("--out", help="The folder to write; by default a new one in samples/.")]


def overrides(settings: list[str] | None) -> dict[str, Any]:
    """Reads each PATH=VALUE."""
    found = {}
    for setting in settings or []:
        path, equals, text = setting.partition("=")
        if not equals or not path.strip():
            raise ZooError(f"--set {setting}: write PATH=VALUE, such as --set train.steps=100")
        found[path.strip()] = json_or_text(text)
    return found


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if text.lstrip().startswith(("{", "[")):
            advice = "Put double quotes round names, and single quotes round the whole value."
            raise ZooError(f"{text} is not JSON: {error.msg}. {advice}") from error
        return float(text) if re.fullmatch(r"[-+]?(\d+\.?|\d*\.\d+)([eE][-+]?\d+)?", text) else PYTHONIC.get(text, text)


def out_file(out: str | None, name: str) -> Path:
    """The file that --out means: `name` in a folder, which is one that exists or is written with a final slash.

    The option must be typed as text, since a `Path` forgets that slash.
    """
    path = Path(out or ".").expanduser()
    return path / name if path.is_dir() or (out or "").endswith(("/", os.sep)) else path


def source_name(source: str) -> str:
    """A short name for what is made from a source."""
    return Path(source).resolve().name.removesuffix(".safetensors").removeprefix("hf:")
