"""The front door of speczoo: build, train and load generative models from specs."""

from zoo.api import Run, Spec, SpecError, ZooError, build, create, evaluate, load, names, register, resolve, train

__all__ = [
    "Run",
    "Spec",
    "SpecError",
    "ZooError",
    "build",
    "create",
    "evaluate",
    "load",
    "names",
    "register",
    "resolve",
    "train",
]
