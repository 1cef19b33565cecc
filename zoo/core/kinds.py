"""The kinds of component."""

KINDS = {
    "architecture": "zoo.architectures",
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
    "system": "zoo.systems",
}
"""Each kind of component, and the package whose modules are searched for it."""
