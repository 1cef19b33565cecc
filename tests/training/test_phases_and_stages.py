from pathlib import Path

import pytest

import registry
from tests.support import same_weights
from tests.training import toys
from tests.training.toys import FIT

SGD = {"type": "sgd", "lr": 0.1}
STAGED = {
    "seed": 5,
    "data": {"type": "ragged"},
    "stages": {"before": {"extends": "first.json", "train": {"steps": 3}}},
    "system": FIT,
    "train": {"steps": 2, "batch_size": 2, "ema": 0.5},
}


@pytest.fixture(autouse=True)
def _toys(write):
    toys.register()
    write(
        "first.json",
        {"seed": 1, "data": {"type": "shapes"}, "system": FIT, "train": {"batch_size": "${seed}"}},
    )


def play(together, losses, **train):
    spec = {"system": {"type": "game", "together": together, "losses": losses, "optimizer": SGD}}
    game = registry.load(registry.train(spec | {"train": {"steps": 1} | train}, "run"))
    return game.a.weight.item(), game.b.weight.item()


@pytest.mark.parametrize("accumulate", [1, 2])
@pytest.mark.parametrize(("together", "expected"), [(True, (1.7, 3.2)), (False, (1.7, 3.17))])
def test_players_step_together_or_in_order_each_on_its_own_terms(together, expected, accumulate):
    losses = {
        "lower": {"type": "product", "updates": ["a"]},
        "raise": {"type": "later_product", "weight": -1, "updates": ["b"]},
    }
    assert play(together, losses, accumulate=accumulate) == pytest.approx(expected)


def test_a_shared_term_reaches_both_and_a_weightless_one_is_only_logged():
    losses = {"both": {"type": "product"}, "extra": {"type": "product", "updates": ["b"]}}
    assert play(True, losses | {"idle": {"type": "product", "weight": 0}}) == pytest.approx((1.7, 2.6))
    assert registry.Run(Path("run")).metrics[0]["idle"] == 6


def test_clipping_rates_and_the_average_follow_their_formulas():
    train = {"clip": 1, "rate": {"type": "warmup", "steps": 2}, "ema": 0.999}
    moved = 0.1 * 0.5 * (1 - 2 / 11)
    assert play(True, {"both": {"type": "product"}}, **train) == pytest.approx((2 - moved, 3 - moved))


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"type": "warmup", "steps": 4}, [0.25, 0.5, 1, 1]),
        ({"type": "cosine_decay", "steps": 5, "warmup_steps": 1, "floor": 0.2}, [1, 1, 0.6, 0.2]),
        ({"type": "piecewise", "points": [[0, 0], [2, 1], [6, 0.5]]}, [0.5, 1, 0.75, 0.5]),
    ],
)
def test_rate_schedules(entry, expected):
    assert list(map(registry.create("rate", entry), [1, 2, 4, 9])) == pytest.approx(expected)


def test_a_stage_inherits_data_and_seed_and_has_its_own_references():
    stage = registry.resolve(STAGED).stages["before"]
    assert (stage.data.type, stage.seed, stage.train.batch_size, stage.train.steps) == ("ragged", 5, 5, 3)
    assert registry.resolve(STAGED, {"stages.before.seed": 9}).stages["before"].train.batch_size == 9


def test_a_stage_trains_once_and_is_handed_over_frozen():
    first = registry.train(STAGED, "runs/a")
    (stage,) = Path("runs/stages").iterdir()
    written = (stage / "model.safetensors").stat().st_mtime_ns
    second = registry.train(STAGED, "runs/b", {"system.optimizer.lr": 0.2})
    assert (stage / "model.safetensors").stat().st_mtime_ns == written
    for run in (first, second):
        system = registry.load(run.weights)
        assert same_weights(system.before, registry.load(stage))
        assert not system.train().before.training
    registry.train(STAGED, "runs/c", {"stages.before.train.steps": 4})
    assert len(list(Path("runs/stages").iterdir())) == 2


def test_check_covers_the_stages(write, zoo):
    assert "staged.json stage before  2" in zoo("check", write("staged.json", STAGED).name)
