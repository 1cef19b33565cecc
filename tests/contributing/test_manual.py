"""Runs the commands and Python examples of every page, in order, with each spec shrunk. See CONTRIBUTING.md."""

import inspect
import json
import re
import shlex
import shutil
from pathlib import Path

import huggingface_hub
import pytest
from PIL import Image

import registry
from tests.contributing.files import write_benchmark, write_motions, write_photos
from tests.contributing.pages import Example, examples
from tests.datasets.birds import write_birds
from tests.shrinking import shrink_specs
from zoo.architectures import Pretrained, PretrainedText
from zoo.contracts.base import stand_in
from zoo.interop.diffusers import write_diffusers

ROOT = Path(__file__).parents[2]
PAGES = {
    path.name: found
    for path in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
    if (found := list(examples(path.read_text(encoding="utf-8"))))
}


@pytest.fixture
def small(monkeypatch, request):
    """Shrinks specs as they resolve. Random weights stand in for published ones, and shapes for published data."""
    shrink_specs(monkeypatch)
    fetch = Pretrained.fetch

    def fetch_or_stand_in(network):
        if isinstance(network, PretrainedText):
            request.getfixturevalue("minilm")
            return fetch(network)
        assert list(network.parameters()), 'Nothing can stand in for this download. End the line with "# needs ...".'
        return stand_in(network)

    download = huggingface_hub.snapshot_download

    def download_or_stand_in(repository, **options):
        if repository != "google/ddpm-cifar10-32":
            return download(repository, **options)
        if not Path("hub").exists():
            write_diffusers(registry.build("specs/ddpm_finetune.json"), Path("hub"))
        return "hub"

    monkeypatch.setattr(Pretrained, "fetch", fetch_or_stand_in)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download_or_stand_in)


def write_picture(name):
    Image.linear_gradient("L").convert("RGB").save(name)


def write_run(name):
    specs = sorted(ROOT.glob("specs/quick/*.json"), key=lambda spec: -len(spec.stem))
    hint = name.replace("demo", "ddpm")
    registry.train(next((spec for spec in specs if spec.stem in hint), "specs/quick/ogan.json"), name)


# What a page may assume that its reader has.
OWN_FILES = {
    r"photos|samples/mine": write_photos,
    r"(a|b|photo)\.(png|jpg)": write_picture,
    r"birds": write_birds,
    r"motions": write_motions,
    r"HumanML3D": write_benchmark,
    r"examples": lambda name: shutil.copytree(ROOT / name, name),
    r"runs/(?!study)[\w-]+": write_run,
}


def provide(text):
    for pattern, write in OWN_FILES.items():
        for found in re.finditer(rf'(?<!--out )(?<!out=")(?<![\w/.-])({pattern})(?![\w-])', text):
            is_output = re.search(rf'(--out |out="){re.escape(found[0])}\b', text[: found.start()])
            if not Path(found[0]).exists() and not is_output:
                write(found[0])


def run_python(example, names, page):
    if re.search(r"\bsystem\.", example.text) and not re.search(r"\bsystem = ", example.text) and "system" not in names:
        if not any(Path().glob("runs/*/model.safetensors")):
            write_run(f"runs/{Path(page).stem.replace('-', '_')}")
        names["system"] = registry.load(max(Path().glob("runs/*/model.safetensors"), key=lambda p: p.stat().st_mtime))
    before = set(names)
    names["__name__"] = Path(example.file or "page").stem
    exec(compile(example.text, page, "exec"), names)
    for name in names.keys() - before:
        if name.startswith("test_") and not inspect.signature(names[name]).parameters:
            names[name]()


@pytest.mark.parametrize("page", PAGES)
def test_a_page_works_as_written(page, small, own_modules, zoo, write):
    names = {"registry": registry}
    for example in PAGES[page]:
        provide(example.text)
        if example.file:
            write(example.file, example.text)
        if example.language == "sh":
            command, *arguments = shlex.split(re.sub(r" --jobs \d+", "", example.text))
            zoo(command, *["--set", "seeds=[0]"] * (command == "study"), *arguments)
        elif example.language == "json" and example.text.startswith("{"):  # a whole file, not an excerpt
            if (values := json.loads(example.text)).keys() & {"extends", "system"}:
                registry.resolve(values)
        elif example.language == "python":
            run_python(example, names, page)


def test_what_counts_as_an_example():
    page = """
Run `zoo list`, `zoo show SPEC --set a=specs/b` or `zoo check specs/a.json`. Save `mine.json`:

```json
{}
```

```sh
pip install . && zoo train x --text "a # b"  # a remark
zoo eval x  # needs a download
torchrun --nproc-per-node 2 -m zoo train \\
    y > log
```

```python
# needs a GPU
fail()
```
"""
    commands = [Example("sh", text) for text in ["check specs/a.json", "train x --text 'a # b'", "train y"]]
    assert list(examples(page)) == [commands[0], Example("json", "{}", "mine.json"), *commands[1:]]
    assert sum(example.language == "sh" for example in PAGES["README.md"]) >= 10
