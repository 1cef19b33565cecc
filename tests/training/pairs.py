"""Two processes, set up as torchrun would, that call whatever they are sent."""

import hashlib
import os
import signal
import socket
import sys
from multiprocessing import Pipe
from pathlib import Path
from unittest.mock import patch

import torch

import registry
from tests.training import forking
from zoo.architectures.features import FeatureNetwork, Features
from zoo.core import distributed
from zoo.core.distributed import rank
from zoo.training.learner import Learner

SECONDS_FOR_AN_ANSWER = 120


class Pair:
    """Calls a function in both. The second works in a folder of its own, as it would on another machine."""

    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        variables = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
        variables["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        self.pipes, theirs = zip(Pipe(), Pipe(), strict=True)
        self.processes = [forking.start(_serve, pipe, RANK=str(i), **variables) for i, pipe in enumerate(theirs)]

    def __call__(self, function, *arguments, **options):
        """What each returned or raised."""
        for pipe, folder in zip(self.pipes, [Path.cwd(), Path("second").resolve()], strict=True):
            folder.mkdir(exist_ok=True)
            pipe.send((folder, f"{os.environ['ZOO_CACHE']}/{folder.name}", function, arguments, options))
        if not all(pipe.poll(SECONDS_FOR_AN_ANSWER) for pipe in self.pipes):
            self.close()
            raise TimeoutError("the processes are waiting for each other")
        return [pipe.recv() for pipe in self.pipes]

    def close(self):
        for process in self.processes:
            process.kill()
            process.join()


def _serve(pipe):
    while True:
        folder, os.environ["ZOO_CACHE"], function, arguments, options = pipe.recv()
        os.chdir(folder)
        try:
            pipe.send(function(*arguments, **options))
        except BaseException as error:
            pipe.send(f"{type(error).__name__}: {error}")


def train(spec, out, *, fault=None, at=None):
    """Returns a hash of the whole state after each step. A fault strikes the second process alone."""
    take_step, hashes = Learner.take_step, []

    def watched(learner, parts):
        if learner.step + 1 == at and rank() == 1:
            parts = fault(parts)
        values = take_step(learner, parts)
        hashes.append(_hash(learner.state_dict()))
        return values

    with patch.object(Learner, "take_step", watched):
        registry.train(spec, out)
    return hashes


def terminate(parts):
    signal.raise_signal(signal.SIGTERM)
    return parts


def poison(parts):
    return [(batch | {"image": batch["image"] * torch.nan}, draws) for batch, draws in parts]


def train_into_collapse(spec, out):
    registry.register("rate", "spike")(lambda step: 1000.0 if step > 2 else 1.0)
    return train(spec | {"train": spec["train"] | {"rate": {"type": "spike"}}}, out)


def train_apart(spec, out):
    return train(spec | {"seed": int(os.environ["RANK"])}, out)


def count_scored(spec, out):
    """Returns how many images this process put through the feature network."""
    seen = []

    @registry.register("architecture", "corner")
    class Corner(FeatureNetwork):
        def load_pretrained(self):
            self.label, self.protocol = "corner", {}

        def forward(self, images):
            seen.append(len(images))
            return Features(*(images[:, :, row, 5].float() for row in (6, 9)))

    registry.train(spec, out)
    return sum(seen)


def _hash(value):
    if isinstance(value, dict):
        return hashlib.sha256(repr([(name, _hash(item)) for name, item in value.items()]).encode()).hexdigest()
    return hashlib.sha256(value.numpy().tobytes()).hexdigest() if torch.is_tensor(value) else repr(value)


def exchange():
    with distributed.joined():
        mine, meta = torch.tensor([0, 10]) + rank(), torch.ones(3, device="meta")
        untouched = distributed.gathered(distributed.summed(meta)).shape == (3,)
        tensors = [distributed.summed(mine).tolist(), distributed.gathered(mine).tolist()]
        return *tensors, distributed.gathered_objects("a" * rank()), untouched
