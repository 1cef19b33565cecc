"""All that is checked and counted before any variant trains."""

from dataclasses import dataclass, field, replace
from typing import Any

from zoo.core.errors import Problem, SpecError, brief, suggest
from zoo.core.runtime.hashing import json_fingerprint
from zoo.core.runtime.progress import note, progress
from zoo.core.specs.document import differences
from zoo.core.specs.resolving import Resolved
from zoo.core.specs.spec import Spec
from zoo.core.specs.views import portable
from zoo.studies.changes import changes
from zoo.studies.folder import IDENTITY_LENGTH, Manifest, StudyFolder, Trial, Variant
from zoo.studies.timing import seconds_per_step
from zoo.studies.variants import Design
from zoo.training.cost import Cost, dry_run
from zoo.training.plan import Plan, make_plan
from zoo.training.run import Run


@dataclass
class Preflight:
    """A study that is ready to run.

    Args:
        specs: The spec of each distinct run, by folder name, seed after seed.
        due: Those with work left.
        seconds: The estimated training time that is left, by variant, with each stage counted once.
        missing: In a dry run, why data that no one named could not be opened. There are no runs then.
    """

    manifest: Manifest
    folder: StudyFolder
    specs: dict[str, Resolved] = field(default_factory=dict)
    due: dict[str, Trial] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    missing: str | None = None


def validate(design: Design) -> dict[str, Cost]:
    """Dry-runs every variant without data, and raises all that is wrong with any of them at once."""
    costs: dict[str, Cost] = {}
    problems: list[Problem] = []
    loggable: set[str] = set()
    for name in design.variants:
        try:
            resolved = design.resolve(name, design.study.seeds[0])
            costs[name] = dry_run(resolved)
            loggable |= _loggable(resolved.spec)
        except SpecError as error:
            problems += [_blamed(problem, name, design) for problem in error.problems if problem not in problems]
    for name in [] if problems else design.study.logged:
        if name.partition(".")[0] not in loggable and "/" not in name:
            message = f"no variant logs {brief(name)}. {suggest(name, loggable)}"
            problems.append(Problem(design.origin.name, ("logged",), message))
    if problems:
        raise SpecError(problems)
    return costs


def prepare(design: Design, folder: StudyFolder, *, refresh: bool = False, dry: bool = False) -> Preflight:
    """Validates a study, opens its data and weights, and finds what is left to do. Writes no study folder."""
    study, costs = design.study, validate(design)
    folder.check_fits(design.name)
    specs = {name: design.resolve(name, study.seeds[0]).spec.model_dump(mode="json") for name in costs}
    variants = {
        name: Variant(changes=changes(specs[design.baseline], specs[name]), parameters=c.parameters, flops=c.flops)
        for name, c in costs.items()
    }
    shared = study.model_dump(include={"description", "seeds", "logged", "scores"})
    preflight = Preflight(Manifest(name=design.name, variants=variants, **shared), folder)
    try:
        _Survey(design, preflight, refresh).go(costs)
    except SpecError as error:
        if not dry or any(p.place[-1:] != ("data",) for p in error.problems):
            raise
        preflight = Preflight(preflight.manifest, folder, missing=str(error))
        for name, variant in variants.items():
            twin = next(other for other in specs if not changes(specs[other], specs[name]))
            variant.same_as, variant.trials = None if twin == name else twin, {}
    return preflight


class _Survey:
    """Gives each variant its trials and its time, with one variant's weights and data in memory at a time."""

    def __init__(self, design: Design, preflight: Preflight, refresh: bool) -> None:
        self.design, self.preflight, self.refresh = design, preflight, refresh
        self.trials: dict[str, tuple[str, Trial]] = {}
        self.counted: set[str] = set()

    def go(self, costs: dict[str, Cost]) -> None:
        with progress("preflight", len(costs)) as advance:
            for name, cost in costs.items():
                self.add(name, cost)
                advance()
        # Seed after seed, so that a study that is cut short has whole pairs.
        seeds, specs = self.design.study.seeds, self.preflight.specs
        self.preflight.specs = dict(sorted(specs.items(), key=lambda item: seeds.index(item[1].spec.seed)))

    def add(self, name: str, cost: Cost) -> None:
        preflight, variant, seeds = self.preflight, self.preflight.manifest.variants[name], self.design.study.seeds
        first = make_plan(self.design.resolve(name, seeds[0]))
        if first.ready:
            raise SpecError([first.resolved.problem(("system",), "it comes with its weights, so nothing trains.")])
        first.device()
        due = []
        for seed in seeds:
            plan = _reseeded(first, self.design.resolve(name, seed))
            stored = portable(plan.spec)
            key = plan.identity[:IDENTITY_LENGTH] + json_fingerprint(stored["system"])[:4]
            if key in self.trials:
                variant.same_as, variant.trials[seed] = self.trials[key]
                continue
            folder = preflight.folder.folder_for(name, seed, key)
            trial = Trial(folder=folder, identity=plan.identity, metrics=json_fingerprint(stored["metrics"]))
            self.trials[key], variant.trials[seed], preflight.specs[folder] = (name, trial), trial, plan.resolved
            if (outcome := preflight.folder.outcome(trial)).is_due(self.refresh):
                preflight.due[folder] = trial
                due.append((plan, outcome.run))
        speeds: dict[int, float] = {}
        preflight.seconds[name] = sum(self.seconds(plan, run, first, cost, speeds) for plan, run in due)

    def seconds(self, plan: Plan, run: Run, timed: Plan, cost: Cost, speeds: dict[int, float]) -> float:
        """The time left in a run and in its stages, at the speed of `timed`, the same under the first seed."""
        steps = plan.spec.train.steps - (0 if self.refresh else run.record.get("step", 0))
        if plan.ready or plan.identity in self.counted or not steps:
            return 0
        self.counted.add(plan.identity)
        total = 0.0
        for name, stage in plan.stages.items():
            folder = self.preflight.folder.stages / f"{name}-{stage.identity}"
            total += self.seconds(stage, Run(folder), timed.stages[name], cost.stages[name], speeds)
        if id(timed) not in speeds:
            try:
                speeds[id(timed)] = seconds_per_step(timed, cost)
            except RuntimeError as error:  # such as a lack of memory, which is this variant's failure alone
                speeds[id(timed)] = 0
                note(f"The estimate leaves out {run.path.name}, whose trial step failed: {error}")
        return total + steps * speeds[id(timed)]


def _reseeded(plan: Plan, resolved: Resolved) -> Plan:
    """A plan for its identity alone. Data and weights are opened again only if the seed has a say in them."""
    places = [place for place, _, _ in differences(plan.spec.model_dump(), resolved.spec.model_dump())]
    if any(place[-1] != "seed" or "data" in place for place in places):
        return make_plan(resolved)
    stages = {name: _reseeded(stage, resolved.stage(name)) for name, stage in plan.stages.items()}
    return replace(plan, resolved=resolved, stages=stages)


def _loggable(spec: Spec) -> set[str]:
    system: Any = spec.system.__component__.product
    return {*getattr(spec.system, "losses", ()), *system.tensors.logged}


def _blamed(problem: Problem, variant: str, design: Design) -> Problem:
    """Names the variant in a problem whose file does not."""
    if variant == design.baseline or brief(variant) in problem.source:
        return problem
    return replace(problem, message=f"{problem.message} (In the variant {brief(variant)}.)")
