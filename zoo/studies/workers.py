"""Trains a study's runs side by side. Run as a module, it is the worker."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from zoo.core.catalogue import load_plugin, plugin_files
from zoo.core.errors import ZooError
from zoo.core.runtime.allocator import keep_freed_memory
from zoo.core.runtime.devices import choose_device
from zoo.core.runtime.progress import note
from zoo.core.specs.models import objects
from zoo.core.specs.resolving import resolve
from zoo.core.specs.spec import Spec
from zoo.studies.folder import StudyFolder
from zoo.studies.manifest import Trial
from zoo.studies.preflight import Preflight
from zoo.studies.running import record_failure, run_trial


def devices_for(preflight: Preflight, jobs: int) -> list[str]:
    """A device for each of several jobs. Refuses a study that other processes could not run."""
    for resolved in preflight.specs.values():
        for _, model, _ in objects(Spec, resolved.spec.model_dump(mode="json")):
            component = getattr(model, "__component__", None)
            if component and not component.built_in and component.plugin is None:
                advice = "Put it in a file, and load that with --plugin or load_plugin."
                raise ZooError(f'--jobs: other processes cannot find the {component.kind} "{component.name}". {advice}')
    named = {resolved.spec.train.device for resolved in preflight.specs.values()}
    kind = "cpu" if named == {"cpu"} else choose_device().type
    if kind == "cpu":
        return ["cpu"] * jobs
    if jobs > (count := torch.accelerator.device_count()):
        raise ZooError(f"--jobs {jobs}: each job takes a device of its own, and this machine has {count}.")
    return [f"{kind}:{index}" for index in range(jobs)]


def run_in_workers(preflight: Preflight, trials: list[Trial], refresh: bool, devices: list[str]) -> None:
    """Gives each run a process of its own, so that one that is killed takes no other with it."""
    folder, waiting, free = preflight.folder, list(trials), list(devices)
    threads = max(torch.get_num_threads() // len(devices), 1)
    active: dict[subprocess.Popen[bytes], tuple[Trial, str]] = {}
    if devices[0] != "cpu":
        torch.accelerator.empty_cache()  # what the preflight's timing took
    with _stopping(active):
        while waiting or active:
            while waiting and free:
                trial, device = waiting.pop(0), free.pop(0)
                active[_start(preflight, trial, refresh, device, threads)] = trial, device
                note(f"Run {len(trials) - len(waiting)} of {len(trials)} on {device}: see {_log(folder, trial)}")
            time.sleep(0.05)
            for process in [process for process in active if process.poll() is not None]:
                trial, device = active.pop(process)
                free.append(device)
                if process.returncode:
                    error = f"Its process ended with status {process.returncode}. See {_log(folder, trial)}"
                    record_failure(folder.outcome(trial).run, preflight.specs[trial.folder].spec, "failed", error)
                note(f"{trial.folder}: {folder.outcome(trial).state}")


def _log(folder: StudyFolder, trial: Trial) -> Path:
    return folder.path / "logs" / f"{trial.folder}.log"


def _start(preflight: Preflight, trial: Trial, refresh: bool, device: str, threads: int) -> "subprocess.Popen[bytes]":
    spec = preflight.specs[trial.folder].spec.model_dump(mode="json")
    if spec["train"]["device"] in ("auto", device.partition(":")[0]):
        spec["train"]["device"] = device
    job = {
        "folder": str(preflight.folder.path),
        "trial": trial.model_dump(),
        "spec": spec,
        "group": preflight.manifest.name,
        "refresh": refresh,
        "threads": threads,
        "plugins": list(map(str, plugin_files())),
    }
    log = _log(preflight.folder, trial)
    log.parent.mkdir(exist_ok=True)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with log.open("ab") as output:
        command = [sys.executable, "-P", "-m", __name__]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=environment)
    assert process.stdin is not None
    with process.stdin:
        process.stdin.write(json.dumps(job).encode())
    return process


@contextmanager
def _stopping(workers: "dict[subprocess.Popen[bytes], tuple[Trial, str]]") -> Iterator[None]:
    """Passes Ctrl-C and SIGTERM on to the workers, and waits while they save."""
    is_main = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number)) if is_main else None
    try:
        yield
    finally:
        for process in workers:
            process.terminate()
        for process in workers:
            process.wait()
        if is_main:
            signal.signal(signal.SIGTERM, previous)


def _work() -> None:
    keep_freed_memory()
    job = json.load(sys.stdin)
    torch.set_num_threads(job["threads"])
    for file in job["plugins"]:
        load_plugin(file)
    folder = StudyFolder(Path(job["folder"]))
    run_trial(folder, Trial(**job["trial"]), resolve(job["spec"]), job["group"], job["refresh"])


if __name__ == "__main__":
    _work()
