"""How often a model trained on the Bandai Namco clips shows the action that a held-out caption asks for.

    python -m benchmarks.m2dm_actions RUN FOLDER

FOLDER is the data, with an index.csv that has each clip's "id" and its action as "content". The judge is a logistic
regression on summary statistics of whole, real training clips. It never sees a reconstruction or a sample.
"""

import csv
import sys
from pathlib import Path

import torch
import torch.nn.functional as F

import registry
from zoo.datasets.sources import as_folder
from zoo.motion.features import to_joints

SEEDS = 3
DECAY = 1e-3


def summaries(system, motions):
    """Of the root's movement and of each joint about the root, computed from joint positions alone."""
    clips = [
        system.tokenizer.features_of(joints.cpu())[:, : system.skeleton.groups["positions"].stop] for joints in motions
    ]
    return torch.stack([torch.cat([c.mean(0), c.std(0), *c.quantile(torch.tensor([0.05, 0.95]), 0)]) for c in clips])


def fit(inputs, labels):
    mean, std = inputs.mean(0), inputs.std(0) + 1e-6
    linear = torch.nn.Linear(inputs.shape[1], int(labels.max()) + 1)
    optimizer = torch.optim.LBFGS(linear.parameters(), max_iter=300, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        value = F.cross_entropy(linear((inputs - mean) / std), labels) + DECAY * linear.weight.square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    return lambda others: linear((others - mean) / std).argmax(1)


def main(run, root):
    system, data = registry.load(run), registry.create("dataset", {"type": "motion_folder", "root": root})
    with next(as_folder(Path(root)).rglob("index.csv")).open() as file:
        actions = {row["id"]: row["content"] for row in csv.DictReader(file)}
    names, train, test = sorted(set(actions.values())), data.split("train"), data.split("test")
    real = {split: [to_joints(split.clip(i), system.skeleton) for i in range(len(split))] for split in (train, test)}
    labels = {split: torch.tensor([names.index(actions[name]) for name in split.names]) for split in (train, test)}
    judge = fit(summaries(system, real[train]), labels[train])

    captions, lengths = [each[0] for each in test.captions], test.lengths.tolist()
    sets = {"real": real[test], "reconstructed": system.detokenize(system.tokenize(real[test]))}
    sets |= {f"generated, seed {k}": system.sample(text=captions, frames=lengths, seed=k) for k in range(SEEDS)}
    for name, motions in sets.items():
        right = (judge(summaries(system, motions)) == labels[test]).float().mean()
        acceleration = torch.cat([joints.diff(2, 0).norm(dim=-1) for joints in motions]).mean()
        print(f"{name:<20} action {right:.1%}   acceleration {100 * acceleration:.3f} cm/frame²", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
