"""Every contract of every built-in component. A new component needs no line here, unless it reads files."""

from dataclasses import replace
from functools import partial

import pytest

from tests.contributing import files
from tests.datasets.birds import write_birds
from zoo.contracts import cases

FILES = {
    "captioned_images": files.write_photos,
    "cifar10": files.write_cifar,
    "cub": write_birds,
    "fashion_mnist": files.write_digits,
    "humanml3d": files.write_benchmark,
    "image_folder": files.write_photos,
    "kit_ml": partial(files.write_benchmark, width=251),
    "mnist": files.write_digits,
    "motion_folder": files.write_motions,
}
USE_MINILM = ("pretrained_text", "colour_agreement")
# Their own tests do this, with made-up weights and with the tracker's service kept offline.
ELSEWHERE = ("architecture-fid_inception-describes", "logger-wandb-follows")


@pytest.mark.parametrize("case", [case for case in cases() if not str(case).startswith(ELSEWHERE)], ids=str)
def test_contract(case, request):
    member, name = case.member, case.member.component.name
    if name in FILES and "delivers" in str(case):
        member = replace(member, arguments={"root": FILES[name]()})
    if name in USE_MINILM:
        member = replace(member, download=bool(request.getfixturevalue("minilm")))
    if name == "precomputed_text":
        data = {"type": "cub", "root": write_birds(), "size": 16, "embeddings": True}
        member = replace(member, overrides={"data": data})
    replace(case, member=member)()
