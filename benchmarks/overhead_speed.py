"""What the zoo adds around the work: the loop beside a bare one, and the command's start beside importing torch."""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import registry
from benchmarks.timing import DEVICE, compare, print_machine, seconds
from zoo.core.resolving import resolve
from zoo.training.batches import batches
from zoo.training.learner import Learner
from zoo.training.plan import make_plan

STEPS, ROUNDS = 30, 3


def loop(name):
    """The loop's own log gives its time a step, data included. The bare loop repeats one loaded batch."""
    settings = {"train.steps": 2 * STEPS, "train.log_every": STEPS}
    spec = registry.resolve(f"specs/quick/{name}.json", settings).model_copy(update={"metrics": {}})
    plan = make_plan(resolve(spec))
    plan.begin()
    learner = Learner(plan.parts.system.to(DEVICE), spec.train, plan.parts.rate)
    parts, ours, bare = next(batches(plan.split, 0, spec.train, 1, DEVICE)), [], []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            rows = registry.train(spec, Path(folder, "run")).metrics
        ours.append([row["seconds/step"] for row in rows if "seconds/step" in row][-1])
        bare.append(seconds(lambda: [learner.take_step(parts) for _ in range(STEPS)]) / STEPS)
    print(f"  {name:<46}{median(ours):8.4f} s{median(ours) / median(bare) - 1:+8.1%}", flush=True)


def command(*arguments):
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


if __name__ == "__main__":
    print_machine()
    print("\nThe loop at quick size: a step, and what it adds to a bare loop")
    for system in ("ddpm", "ogan", "mi_stackgan"):
        loop(system)
    for words in ("--help", "list", "check specs/ddpm.json", "check specs/m2dm.json"):
        compare(
            f"zoo {words}", command("-m", "zoo", *words.split()), {"import torch": command("-c", "import torch")}, 2
        )
