"""The kinds of component."""

KINDS = {
    "architecture": "zoo.architectures",
    "augment": "zoo.augments",
    "conditioner": "zoo.conditioners",
    "dataset": "zoo.datasets",
    "edit": "zoo.edits",
    "estimator": "zoo.estimators",
    "logger": "zoo.loggers",
    "loss": "zoo.losses",
    "metric": "zoo.metrics",
    "optimizer": "zoo.optimizers",
    "rate": "zoo.rates",
    "sampler": "zoo.samplers",
    "schedule": "zoo.schedules",
    "scorer": "zoo.scorers",
    "space": "zoo.spaces",
    "system": "zoo.systems",
    "times": "zoo.times",
}
"""Each kind of component, and the package whose modules are searched for it."""
