import json
import struct
import sys
from pathlib import Path
from typing import ClassVar

import pytest
from PIL import Image

import registry
from tests.support import unavailable
from tests.training import toys
from tests.training.systems import at_step, crash, spec_of
from zoo.core import catalogue
from zoo.core.specs.resolving import resolve
from zoo.loggers import LoggedRun, Logger
from zoo.training import loop
from zoo.training.plan import make_plan

SILENT_WANDB = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_X_DISABLE_STATS": "true",
    "WANDB_X_DISABLE_META": "true",
    "WANDB_X_DISABLE_MACHINE_INFO": "true",
}
NOTEBOOK = {"loggers": {"notes": {"type": "notebook"}}}


class Notebook(Logger):
    """Keeps each visit as [run, the steps written, whether it finished]."""

    visits: ClassVar[list] = []

    def __init__(self, *, fails_at: int = 0) -> None:
        self.fails_at = fails_at

    def open(self, run):
        self.visits.append([run, []])

    def write(self, step, values, previews):
        if step == self.fails_at:
            raise ConnectionError("the service is down")
        self.visits[-1][1].append(step)

    def close(self, *, finished):
        self.visits[-1].append(finished)


@pytest.fixture(autouse=True)
def visits(monkeypatch, tmp_path):
    for name, value in SILENT_WANDB.items():
        monkeypatch.setenv(name, value)
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    toys.register()
    registry.register("logger", "notebook")(Notebook)
    Notebook.visits.clear()
    return Notebook.visits


def crashed_and_resumed(monkeypatch, entry):
    """A run of a study, whose third step is logged, lost, and taken again."""
    try:
        registry.create("logger", entry).check()
    except registry.ZooError as error:
        unavailable(str(error))
    spec = spec_of("ddpm", checkpoint_every=2, preview_every=3, evaluate_every=2) | {"loggers": {"it": entry}}
    at_step(monkeypatch, 4, crash)
    with pytest.raises(MemoryError):
        loop.train(make_plan(resolve(spec)), Path("runs/a"), Path("runs/stages"), group="study")
    first = registry.Run(Path("runs/a")).record["id"]
    run = loop.train(make_plan(resolve(spec)), Path("runs/a"), Path("runs/stages"), group="study")
    assert (run.record["id"], run.record["loggers"]) == (first, ["it"])
    return run


def curves(run):
    """The loss and the score, as (step, value), from metrics.jsonl."""
    return {
        "denoise": [(row["step"], pytest.approx(row["denoise"])) for row in run.metrics if "denoise" in row],
        "score/nll": [(row["step"], pytest.approx(row["value"])) for row in run.metrics if "metric" in row],
    }


def test_tensorboard_holds_each_step_once(monkeypatch):
    run = crashed_and_resumed(monkeypatch, {"type": "tensorboard", "root": "board"})
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(f"board/study/a-{run.record['id']}", purge_orphaned_data=False).Reload()
    for name, expected in curves(run).items():
        (tag,) = [tag for tag in events.Tags()["scalars"] if tag.startswith(name)]
        assert [(event.step, event.value) for event in events.Scalars(tag)] == expected
    shown = [(event.step, event.encoded_image_string) for event in events.Images("preview/samples")]
    assert shown == list(zip([3, 4], (path.read_bytes() for path in run.previews), strict=True))


def wandb_records(folder):
    """The one offline run in a folder. Its file is a LevelDB log, here short enough for a single block."""
    from wandb.proto.wandb_internal_pb2 import Record

    (file,) = folder.glob("wandb/offline-run-*/*.wandb")
    content, place, records = file.read_bytes(), 7, []
    while place < len(content):
        _, length, _ = struct.unpack_from("<IHB", content, place)
        records.append(Record.FromString(content[place + 7 : place + 7 + length]))
        place += 7 + length
    rows = [record.history.item for record in records if record.HasField("history")]
    history = [{item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in row} for row in rows]
    return next(record.run for record in records if record.HasField("run")), history, file.parent / "files"


def test_wandb_holds_each_step_once_under_one_id(monkeypatch, request):
    request.addfinalizer(lambda: "wandb" in sys.modules and sys.modules["wandb"].teardown())
    run = crashed_and_resumed(monkeypatch, {"type": "wandb", "project": "zoo", "mode": "offline"})
    told, history, files = wandb_records(run.path)
    assert (told.run_id, told.run_group, told.display_name, told.project) == (run.record["id"], "study", "a", "zoo")
    for name, expected in curves(run).items():
        assert [(row["_step"], row[key]) for row in history for key in row if key.startswith(name)] == expected
    pictures = {row["_step"]: files / row["preview/samples.path"] for row in history if "preview/samples.path" in row}
    assert {step: path.is_file() for step, path in pictures.items()} == {3: True, 4: True}

    Image.new("P", (4, 4)).save("walk.gif", save_all=True, append_images=[Image.new("RGB", (4, 4), "red")])
    logger = registry.create("logger", {"type": "wandb", "mode": "offline"})
    logger.open(LoggedRun("moving", "b", None, Path(), {}))
    logger.write(1, {}, {"preview/walk": Path("walk.gif")})
    logger.close(finished=True)
    _, (row,), files = wandb_records(Path())
    assert (files / row["preview/walk.path"]).read_bytes() == Path("walk.gif").read_bytes()


def test_stages_are_logged_in_the_same_group(visits):
    spec = toys.LINE | NOTEBOOK | {"stages": {"before": toys.LINE | {"train": {"steps": 2}}}}
    loop.train(make_plan(resolve(spec)), Path("runs/a/seed0"), Path("runs/stages"), group="study")
    (stage, *rest), (top, *others) = visits
    assert (stage.name[:14], top.name, stage.group, top.group) == ("stages/before-", "a/seed0", "study", "study")
    assert (rest, others, stage.id == top.id) == ([[2], True], [[1, 2, 3, 4], True], False)


def test_loggers_are_no_part_of_a_run_and_a_new_one_catches_up_once(visits):
    plain, logged = registry.train(toys.LINE, "plain"), registry.train(toys.LINE | NOTEBOOK, "logged")
    assert plain.record["identity"] == logged.record["identity"]
    assert plain.weights.read_bytes() == logged.weights.read_bytes()
    for _ in range(2):
        registry.train(toys.LINE | NOTEBOOK, "plain")
    assert [(run.name, *rest) for run, *rest in visits] == [(name, [1, 2, 3, 4], True) for name in ("logged", "plain")]


def test_a_failing_logger_does_not_stop_training_and_is_caught_up_later(visits, capsys):
    assert registry.train(toys.LINE | NOTEBOOK, "run", {"loggers.notes.fails_at": 2}).status == "finished"
    assert capsys.readouterr().err.count("the service is down") == 1
    registry.train(toys.LINE | NOTEBOOK, "run")
    assert [steps for _, steps, _ in visits] == [[1], [1, 2, 3, 4]]


def test_a_missing_plugin_blocks_neither_loading_nor_scoring_nor_resuming():
    run = registry.train(spec_of("ddpm", steps=1) | NOTEBOOK, "run")
    del catalogue._components["logger"]["notebook"]
    assert registry.load(run).sample(1).isfinite().all()
    assert registry.evaluate(run)
    assert registry.train(spec_of("ddpm", steps=2), "run").record["step"] == 2


def test_a_missing_extra_is_refused_before_training_but_not_to_build(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    spec = toys.LINE | {"loggers": {"it": {"type": "wandb"}}}
    assert registry.build(spec)
    with pytest.raises(registry.SpecError, match=r"loggers.it.*pip install \"speczoo\[wandb\]\""):
        registry.train(spec, "run")
    assert not Path("run").exists()
