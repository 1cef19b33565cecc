"""What the zoo adds around the work: the loop beside a bare one, and the command's start beside importing torch."""

import subprocess
import sys
import tempfile
from contextlib import redirect_stderr
from io import StringIO
from itertools import islice
from pathlib import Path
from statistics import median

import registry
from benchmarks.speed.timing import DEVICE, seconds
from zoo.core.specs.resolving import resolve
from zoo.training.batches import batches
from zoo.training.learner import Learner
from zoo.training.plan import make_plan

SYSTEMS = ("ddpm", "ogan", "latent_directions", "mi_stackgan", "m2dm")
STEPS, ROUNDS = 25, 5
COMMANDS = {"--help": 0.25, "list": 1.5, "check specs/ddpm.json": 3, "check specs/m2dm.json": 3}


def brief(spec, steps):
    """Overrides that cut a spec's training, and its stages', to a few steps without scores."""
    resolved, changes = registry.resolve(spec), {}
    for place, part in {"": resolved, **{f"stages.{name}.": each for name, each in resolved.stages.items()}}.items():
        changes |= {f"{place}train.steps": steps} | {f"{place}metrics.{name}": "$remove" for name in part.metrics}
    return changes


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def loop(name, folder):
    """A step of the loop, from its own log, and of a bare loop over the same batches, loaded beforehand."""
    spec = f"specs/quick/{name}.json"
    settings = brief(spec, 2 * STEPS) | {"train.log_every": STEPS}
    plan, ours, bare = make_plan(resolve(spec, settings)), [], []
    loaded = list(islice(batches(plan.split, plan.spec.seed, plan.spec.train, STEPS + 1, DEVICE), STEPS))
    for number in range(ROUNDS):
        with redirect_stderr(StringIO()):
            run = registry.train(spec, Path(folder, f"{name}-{number}"), settings)
        ours.append([row["seconds/step"] for row in run.metrics if "seconds/step" in row][-1])
        plan.parts.system.load_state_dict(registry.load(run).state_dict())
        learner = Learner(plan.parts.system.to(DEVICE), plan.spec.train, plan.parts.rate)
        learner.system.attach(plan.split)
        learner.take_step(loaded[0])
        bare.append(seconds(lambda learner=learner: [learner.take_step(parts) for parts in loaded]) / STEPS)
    return median(ours), median(a / b for a, b in zip(ours, bare, strict=True))


def start_up(words):
    both = [
        (seconds(lambda: python("-m", "zoo", *words.split())), seconds(lambda: python("-c", "import torch")))
        for _ in range(3)
    ]
    return median(ours for ours, _ in both), median(ours / theirs for ours, theirs in both)


def print_table():
    print("\n| Work | Ours | Beside | Ratio | Limit |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for name in SYSTEMS:
            taken, ratio = loop(name, folder)
            print(f"| A step of `quick/{name}.json` | {taken:.3g} s | A bare loop | {ratio:.2f} | 1.05 |", flush=True)
    for words, limit in COMMANDS.items():
        taken, ratio = start_up(words)
        print(f"| `zoo {words}` | {taken:.2g} s | `import torch` | {ratio:.2f} | {limit} |", flush=True)
