"""Makes any spec small enough for a test."""

from zoo.core.specs import resolving
from zoo.core.specs.models import Node, objects
from zoo.core.specs.references import target_of
from zoo.core.specs.spec import Train

LIMITS = {
    "train": {"steps": 2, "batch_size": 4, "accumulate": 1},
    "dataset": {"size": 16, "count": 64},
    "metric": {"samples": 20},
    "sampler": {"steps": 3},
}
DOWNLOADED = ("cifar10", "fashion_mnist", "mnist")


def shrink(root, values):
    """Gives each network and metric the size of its example, and cuts the steps, the data and the samples."""
    for _, model, entry in objects(root, values):
        kind = model.__component__.kind if issubclass(model, Node) else "train" if model is Train else None
        if kind in ("architecture", "metric"):
            for name, value in model.__component__.example.items():
                if not target_of(model.model_fields[name].default) and not isinstance(value, dict):
                    entry[name] = value
        if kind == "dataset" and entry["type"] in DOWNLOADED and not entry["root"]:
            kept = {"type": "shapes", "count": 64, "size": entry["size"], "channels": entry["channels"]}
            entry.clear()
            entry |= kept
        for name, limit in LIMITS.get(kind, {}).items():
            if name in entry and not target_of(entry[name]):
                entry[name] = min(entry[name] or limit, limit)


def shrink_specs(monkeypatch):
    """Shrinks every spec as it resolves."""
    fill = resolving._fill

    def fill_and_shrink(root, document):
        fill(root, document)
        shrink(root, document.values)
        fill(root, document)

    monkeypatch.setattr(resolving, "_fill", fill_and_shrink)
