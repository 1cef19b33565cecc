import json
import shutil
import subprocess
import sys
from importlib import import_module, invalidate_caches
from pathlib import Path

import pytest

from zoo.contracts import ContractError, cases, check
from zoo.core.catalogue import KINDS

ROOT = Path(__file__).parents[2]

# For each kind, a slip in its template, and what the contracts say to it.
BROKEN = [
    ("architecture", "self.time = ", "self.spare = nn.Linear(1, 1)\n        self.time = ", "no loss reaches .*spare"),
    ("architecture", "self.first(x) +", "self.first(x - x.mean(0)) +", "depends on its batch"),
    ("architecture", "self.first(x) +", "self.first(x / x.abs().max().item()) +", "runs_on_the_meta_device"),
    ("architecture", "nn.Linear(1, width)", "nn.Linear(1, width).requires_grad_(False).forward", "differ once loaded"),
    ("augment", 'draws.normal("instance noise", *images.shape[1:])', "images.clone().normal_()", "global generator"),
    ("conditioner", "self.width).to(torch.float32)", "self.width).float().cumsum(0).flip(0)", "depends on its batch"),
    ("space", "F.pixel_unshuffle(data, 2)", "4 * F.pixel_unshuffle(data, 2)", "beyond its bound"),
    ("times", "schedule.time(schedule.steps", "(schedule.steps", "from 1 to T|schedule.time"),
    ("dataset", 'default_rng(0 if split == "train" else 1)', "default_rng()", "two fingerprints"),
    ("edit", "    unit =", "    neutral = 1.0\n    unit =", "neutral amount"),
    ("estimator", "positive.mean() - negative", "positive.mean() + negative", "must fall"),
    (
        "logger",
        "        with self",
        "        [path.unlink() for path in previews.values()]\n        with self",
        "follows",
    ),
    ("loss", "(predicted_noise, noise,", "(predicted_noise.detach(), noise,", "reaches none of the networks"),
    ("loss", "(predicted_noise, noise,", "(predicted_noise.log(), noise,", "its value is nan"),
    ("loss", "predicted_noise", "predicted_nose", 'Did you mean "predicted_noise"'),
    ("metric", "seed=subject.seed,", "seed=int(torch.randint(99, ())),", "one seed gives two results"),
    ("optimizer", "(parameters, lr)", "(parameters, lr, maximize=True)", "does not descend"),
    ("rate", "min(step / peak,", "min(step / peak - 0.5,", "at step 1 it is -0.4"),
    ("rate", "peak: The step", "top: The step", "describe peak"),
    ("sampler", "s, implied)", "s, 0.9 * implied)", "with a perfect denoiser"),
    ("sampler", "s, implied)", "s, implied + 1e-4 * implied.clone().normal_())", "global generator"),
    ("schedule", "(30 * count", "(3 * count", "starts from pure noise"),
    ("scorer", "rarity / (share * rarity).sum()", "2 * rarity", "not about 1"),
    ("system", 'self.draws.normal("z", self', "self.draws.normal(str(id(self)), self", "breaks the contract"),
]


@pytest.fixture
def new(zoo, own_modules):
    """Runs `zoo new`, and returns the two files."""

    def run(*arguments):
        written = json.loads(zoo("new", *arguments, "--json"))
        invalidate_caches()
        return Path(written["component"]), Path(written["test"])

    return run


def ruff(*arguments):
    result = subprocess.run([sys.executable, "-m", "ruff", *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_what_it_writes_passes_its_own_tests(new):
    tests = [str(new(kind, f"mine_{kind}")[1]) for kind in KINDS]
    passed = []

    class Tally:
        def pytest_runtest_logreport(self, report):
            passed.extend([report.nodeid] * (report.when == "call" and report.passed))

    assert pytest.main([*tests, "-q", "-p", "no:cacheprovider"], [Tally()]) == 0
    for kind in KINDS:
        own = [name for name in passed if f"mine_{kind}_" in name]
        assert sum("test_contract" in name for name in own) == len(cases(f"mine_{kind}")) >= 2
        assert any("test_contract" not in name for name in own)


@pytest.mark.parametrize("place", ["checkout", "folder", "package"])
def test_what_it_writes_passes_lint_wherever_it_goes(place, new, write):
    write("pyproject.toml", (ROOT / "pyproject.toml").read_text())
    if place == "checkout":
        shutil.copytree(ROOT / "zoo", "zoo", ignore=shutil.ignore_patterns("__pycache__"))
    for package in ["mine", "mine/parts"] * (place == "package"):
        write(f"{package}/__init__.py", "")
    written = []
    for kind, package in KINDS.items():
        name = f"mine_{kind}_".ljust(30, "x")
        folder = {"checkout": package.replace(".", "/"), "folder": ".", "package": "mine/parts"}[place]
        component, test = new(kind, name, *["--out", folder] * (place == "package"))
        assert (component.parent, test.parent) == (Path(folder), Path("." if place == "folder" else "tests"))
        assert f"from {'.'.join(component.with_suffix('').parts)} import" in test.read_text()
        written += [component, test]
    ruff("check", *written)
    ruff("format", "--diff", *written)


def test_every_kind_has_a_broken_member():
    assert {kind for kind, *_ in BROKEN} == KINDS.keys()


@pytest.mark.parametrize(("kind", "right", "wrong", "complaint"), BROKEN, ids=[row[0] for row in BROKEN])
def test_the_contracts_reject_a_broken_member(kind, right, wrong, complaint, new):
    component, _ = new(kind, "mine")
    assert right in component.read_text()
    component.write_text(component.read_text().replace(right, wrong))
    import_module("mine")
    with pytest.raises(ContractError, match=complaint):
        check(kind, "mine")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["los", "mine"], 'Did you mean "loss"'),
        (["loss", "pearson"], "already a loss"),
        (["loss", "../mine"], "cannot name a module"),
        (["loss", "lambda"], "cannot name a module"),
        (["loss", "random"], 'would hide the module "random"'),
        (["loss", "tensor"], 'already uses the name "Tensor"'),
        (["loss", "kept"], "test_kept_invariants.py already exists"),
    ],
)
def test_a_name_that_would_not_work_is_refused_and_nothing_is_written(arguments, complaint, zoo, write, tmp_path):
    kept = write("test_kept_invariants.py", "mine")
    assert complaint in zoo("new", *arguments, status=2)
    assert (list(tmp_path.iterdir()), kept.read_text()) == ([kept], "mine")


def test_cases_of_a_module_that_registered_nothing_are_an_error():
    with pytest.raises(ValueError, match="Import it first"):
        cases("zoo.loss")
