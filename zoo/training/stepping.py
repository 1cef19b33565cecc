"""The steps of one run, and all that falls due between them."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from zoo.core.distributed import by_leader, processes
from zoo.core.errors import ZooError
from zoo.core.runtime.devices import choose_precision
from zoo.core.runtime.memory import is_exhaustion
from zoo.core.runtime.progress import note, progress
from zoo.datasets.base import Batch
from zoo.metrics.base import NotMeasurableError, Subject
from zoo.systems.collapse import EXAMINE_EVERY, EXAMPLES, Health
from zoo.training.batches import batches
from zoo.training.learner import Learner, Part
from zoo.training.plan import Plan
from zoo.training.recorder import DivergedError, Recorder
from zoo.training.run import Collapse
from zoo.training.stopping import Stop
from zoo.training.tally import Tally


class Loop:
    """Takes a learner from its step to the last.

    Args:
        checkpoint: What it resumes from, if anything.
    """

    def __init__(self, plan: Plan, recorder: Recorder, learner: Learner, checkpoint: Mapping[str, Any]) -> None:
        self.plan, self.recorder, self.learner, self.train = plan, recorder, learner, plan.spec.train
        self.saved, self.stop, self.tally = learner.step, Stop(), Tally(learner.step)
        if "tally" in checkpoint:
            self.tally.load_state_dict(checkpoint["tally"])
        self.health = Health(**checkpoint["health"]) if checkpoint.get("health") else self.first_health()

    def go(self) -> None:
        plan, learner, train, recorder, stop = self.plan, self.learner, self.train, self.recorder, self.stop
        self.announce()
        with (
            recorder.recording(learner, rescoring=self.due(train.evaluate_every)),
            stop.deferred(),
            closing(batches(plan.split, plan.spec.seed, train, learner.step + 1, learner.system.device)) as steps,
            progress("training", train.steps, learner.step) as advance,
        ):
            if learner.step:  # a stop may have come between the checkpoint and what follows it
                self.hand_over()
                if self.is_last and self.tally.logged < learner.step:
                    self.log()
                self.observe()
            self.tally.start_clock()
            for parts in steps:
                self.take_step(parts)
                stopping = stop.is_requested()
                saving, logging = self.due(train.checkpoint_every, train.evaluate_every), self.is_last or self.row_due
                advance(detail=self.log() if logging else None)
                if self.health and (saving or self.every(EXAMINE_EVERY)):
                    self.health = self.examined(self.health)
                if saving or stopping:
                    self.save(regular=saving)
                if stopping:
                    note(f"Saved step {learner.step}. The same command resumes.")
                    stop.obey()
                if logging:
                    self.observe()

    def announce(self) -> None:
        path, step, device = self.recorder.run.path, self.learner.step, self.learner.system.device
        facts = [
            f"{self.train.steps:,} steps",
            "" if self.plan.split is None else f"{len(self.plan.split):,} examples",
            f"{processes()} processes on {device.type}" if processes() > 1 else str(device),
            choose_precision(self.train.precision, device),
        ]
        note(f"{f'Resuming {path} from step {step}' if step else f'Training {path}'}: {', '.join(filter(None, facts))}")

    def every(self, *intervals: int | None) -> bool:
        return any(self.learner.step % interval == 0 for interval in intervals if interval)

    def due(self, *intervals: int | None) -> bool:
        return self.is_last or self.every(*intervals)

    @property
    def is_last(self) -> bool:
        return self.learner.step == self.train.steps

    @property
    def row_due(self) -> bool:
        """Whether a longer run would write a row here too."""
        train = self.train
        return self.every(train.log_every, train.checkpoint_every, train.preview_every, train.evaluate_every)

    def take_step(self, parts: list[Part]) -> None:
        try:
            self.tally.add(self.learner.take_step(parts))
        except (RuntimeError, ValueError, IndexError) as error:
            if is_exhaustion(error):
                advice = "Raise train.accumulate, or lower train.batch_size."
                raise ZooError(f"Step {self.learner.step} ran out of memory. {advice} ({error})") from error
            # An operation may have refused values that had stopped being finite.
            if cause := self.tally.settle(alone=True):
                raise self.diverged(cause) from error
            raise

    def settle(self) -> None:
        if cause := self.tally.settle():
            raise self.diverged(cause)

    def log(self) -> str:
        """Writes the means since the last row that was due, and returns a summary."""
        self.settle()
        step, means = self.learner.step, self.tally.means()
        rate = {"rate/multiplier": self.learner.rate(step)} if self.learner.rate else {}
        self.recorder.log({"step": step, **means, **rate, **self.tally.pace()})
        self.tally.logged = step
        if self.row_due:
            self.tally.clear()
        return "  ".join(f"{name} {value:.4g}" for name, value in means.items() if "/" not in name)

    def save(self, *, regular: bool) -> None:
        """Only a regular checkpoint is kept against a collapse, so that a stop changes no outcome."""
        self.settle()
        if not all(parameter.isfinite().all() for parameter in self.learner.system.parameters()):
            raise self.diverged(f"the weights stopped being finite at step {self.learner.step}")
        if regular and self.health:
            self.health = self.judged(self.health)
        state = {"tally": self.tally.state_dict(), "health": asdict(self.health) if self.health else None}
        self.recorder.save(self.learner.state_dict() | state, spare=self.health.kept if self.health else None)
        self.saved = self.learner.step
        self.hand_over()

    def hand_over(self) -> None:
        with self.healthy_weights():
            self.recorder.hand_over(self.learner, self.collapse)

    def observe(self) -> None:
        """Previews and scores, where due. They follow the checkpoint, so that their failure loses nothing."""
        step = self.learner.step
        with (
            self.stop.at_once() if self.saved == step else nullcontext(),
            self.healthy_weights() if self.is_last else nullcontext(),
        ):
            if self.due(self.train.preview_every):
                self.recorder.preview(self.learner.result, step)
            if self.due(self.train.evaluate_every):
                self.evaluate()
        self.recorder.end_step()
        self.tally.start_clock()

    def evaluate(self) -> None:
        step, plan = self.learner.step, self.plan
        subject = Subject(self.learner.result, plan.parts.data, plan.spec.seed, seen=plan.seen)
        caveats = [self.collapse.caveat] if self.collapse and self.is_last else []
        for name, metric in self.plan.parts.metrics.items():
            try:
                for score in subject.scores(metric):
                    shown = replace(score, caveats=(*score.caveats, *caveats))
                    self.recorder.log({"step": step, "metric": name, **asdict(shown)})
                    note(f"step {step}: {shown}")
            except NotMeasurableError as error:
                self.warn(f'The metric "{name}" is left out: {error}', left_out=name)

    def warn(self, message: str, **fields: str) -> None:
        self.recorder.log({"step": self.learner.step, "warning": message, **fields})
        note(f"Warning at step {self.learner.step}: {message}")

    def diverged(self, cause: str) -> DivergedError:
        path, step = self.recorder.run.path, self.health.kept if self.health and self.health.reported else self.saved
        kept = f" The checkpoint of step {step} is kept: go on from it with --init {path} and a new --out."
        advice = "Try a lower learning rate, or set train.clip."
        return DivergedError(f"Training diverged: {cause}. {advice}{kept if step else ''}")

    @cached_property
    def examples(self) -> Batch:
        return self.recorder.examples(EXAMPLES, self.learner.system.device)

    def first_health(self) -> Health | None:
        """None, for a system that cannot collapse."""
        health = self.examined(Health())
        if health and self.learner.step and health.collapsed_at is None:
            return replace(health, kept=self.learner.step)
        return health

    @by_leader
    def examined(self, health: Health) -> Health | None:
        fakes = [system.imitate(self.examples) for system in self.learner.copies]
        drawn = [fake for fake in fakes if fake is not None]
        return health.after(self.learner.step, drawn, self.examples["image"]) if drawn else None

    def judged(self, health: Health) -> Health:
        """At a checkpoint: keeps it if it is sound, and tells the user of a collapse or a recovery."""
        if health.collapsed_at is None:
            if health.reported:
                self.warn("The generator has recovered.")
            return replace(health, kept=self.learner.step, reported=False)
        if not health.reported:
            kept = f"Unless it recovers, the weights of step {health.kept} are kept. " if health.kept else ""
            advice = "Try a lower learning rate."
            self.warn(f"The generator collapsed by step {health.collapsed_at}: {health.symptom}. {kept}{advice}")
        return replace(health, reported=True)

    @property
    def collapse(self) -> Collapse | None:
        if self.health is None or self.health.collapsed_at is None:
            return None
        return Collapse(self.health.collapsed_at, self.health.kept)

    @contextmanager
    def healthy_weights(self) -> Iterator[None]:
        """Within this, the learner's result is the model to hand over."""
        kept = self.collapse.kept if self.collapse else None
        with self.learner.recalling(self.recorder.weights_of(kept)) if kept else nullcontext():
            yield
