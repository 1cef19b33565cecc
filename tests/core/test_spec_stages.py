import pytest

import registry
from tests.support import TINY_DDPM
from zoo.systems.base import System


@pytest.fixture
def spec():
    @registry.register("system", "follower")
    class Follower(System):
        def __init__(self, *, first: System, width: int = 1) -> None: ...

    second = {"system": {"type": "follower", "width": "${stages.first.system.denoiser.width}"}}
    return TINY_DDPM | {"system": {"type": "follower"}, "stages": {"first": TINY_DDPM, "second": second}}


def test_a_stage_takes_an_earlier_one_with_its_overrides(spec):
    resolved = registry.resolve(spec, {"stages.first.system.denoiser.width": 24})
    assert resolved.stages["second"].stages == {"first": resolved.stages["first"]}
    assert resolved.stages["second"].system.width == 24
    assert registry.resolve(resolved) == resolved


def test_a_stage_of_its_own_wins(spec):
    resolved = registry.resolve(spec, {"stages.second.stages.first": TINY_DDPM | {"seed": 9}})
    assert resolved.stages["second"].stages["first"].seed == 9 != resolved.stages["first"].seed
