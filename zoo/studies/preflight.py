"""All that is checked and counted before any variant trains."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from zoo.core.errors import Problem, SpecError, ZooError, brief
from zoo.core.runtime.hashing import json_fingerprint
from zoo.core.runtime.progress import note, progress
from zoo.core.specs.document import differences
from zoo.core.specs.resolving import Resolved
from zoo.core.specs.spec import Spec
from zoo.core.specs.views import portable, sampling
from zoo.studies.changes import changes
from zoo.studies.claiming import claim
from zoo.studies.folder import StudyFolder
from zoo.studies.manifest import Manifest, Trial, Variant
from zoo.studies.names import ScoreNames, check_logged
from zoo.studies.reusing import donor_for, folder_for, has_checkpoint, key_of
from zoo.studies.timing import seconds_per_step
from zoo.studies.variants import Design
from zoo.training.cost import Cost, dry_run
from zoo.training.lineage import began_with
from zoo.training.plan import Plan, make_plan
from zoo.training.run import Run


@dataclass
class Preflight:
    """A study that is ready to run.

    Args:
        specs: The spec of each distinct run, by folder name, seed after seed.
        stages: The spec of each stage that they train, by folder name.
        due: The runs with work left.
        seconds: The estimated training time that is left, by variant, with each stage counted once.
        missing: In a dry run, why data that no one named could not be opened. There are no runs then.
    """

    manifest: Manifest
    folder: StudyFolder
    specs: dict[str, Resolved] = field(default_factory=dict)
    stages: dict[str, Spec] = field(default_factory=dict)
    due: dict[str, Trial] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    missing: str | None = None


def validate(design: Design) -> dict[str, Cost]:
    """Dry-runs every variant without data, and raises all that is wrong with any of them at once."""
    costs: dict[str, Cost] = {}
    problems: list[Problem] = []
    specs = []
    for name in design.variants:
        try:
            resolved = design.resolve(name, design.study.seeds[0])
            costs[name] = dry_run(resolved)
            specs.append(resolved.spec)
        except SpecError as error:
            problems += [_blamed(problem, name, design) for problem in error.problems if problem not in problems]
    if problems:
        raise SpecError(problems)
    check_logged(design, specs, costs.values())
    names = ScoreNames(design, specs)
    if not names.undeclared:  # or it takes data to tell
        names.check()
    return costs


def prepare(design: Design, out: Path | None, *, refresh: bool = False, dry: bool = False) -> Preflight:
    """Validates a study, opens its data and weights, and finds what is left to do. Writes no study folder."""
    study, costs = design.study, validate(design)
    resolved = {name: design.resolve(name, study.seeds[0]).spec for name in costs}
    specs = {name: spec.model_dump(mode="json") for name, spec in resolved.items()}
    variants = {
        name: Variant(changes=changes(specs[design.baseline], specs[name]), parameters=c.parameters, flops=c.flops)
        for name, c in costs.items()
    }
    manifest = Manifest(
        name=design.name,
        variants=variants,
        design=json_fingerprint([portable(spec) for spec in resolved.values()])[:16],
        **study.model_dump(include={"description", "seeds", "logged", "scores"}),
    )
    folder = claim(manifest, design.file and design.file.resolve(), out)
    preflight = Preflight(manifest, folder)
    try:
        _Survey(design, preflight, ScoreNames(design, resolved.values()), refresh).go(costs)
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

    def __init__(self, design: Design, preflight: Preflight, names: ScoreNames, refresh: bool) -> None:
        self.design, self.preflight, self.names, self.refresh = design, preflight, names, refresh
        self.trials: dict[str, tuple[str, Trial]] = {}
        self.counted: set[str] = set()
        # New runs divide the data as the study's earlier ones did, or they could not be compared.
        self.begun = {each for path in preflight.folder.runs.glob("*-seed*") for each in began_with(Run(path))}

    def go(self, costs: dict[str, Cost]) -> None:
        with progress("preflight", len(costs)) as advance:
            for name, cost in costs.items():
                self.add(name, cost)
                advance()
        self.names.check()
        # Seed after seed, so that a study that is cut short has whole pairs.
        seeds, specs = self.design.study.seeds, self.preflight.specs
        self.preflight.specs = dict(sorted(specs.items(), key=lambda item: seeds.index(item[1].spec.seed)))

    def add(self, name: str, cost: Cost) -> None:
        preflight, variant, seeds = self.preflight, self.preflight.manifest.variants[name], self.design.study.seeds
        first = make_plan(self.design.resolve(name, seeds[0]), begun=self.begun)
        if first.ready:
            raise SpecError([first.resolved.problem(("system",), "it comes with its weights, so nothing trains.")])
        first.device()
        due = []
        for seed in seeds:
            plan = _reseeded(first, self.design.resolve(name, seed), self.begun)
            metrics, key = json_fingerprint(portable(plan.spec)["metrics"]), key_of(plan, with_metrics=False)
            if key in self.trials and self.trials[key][1].metrics != metrics:
                key = key_of(plan, with_metrics=True)
            if key in self.trials:
                variant.same_as, variant.trials[seed] = self.trials[key]
                continue
            trial = self.trial(name, plan, key, metrics)
            self.trials[key], variant.trials[seed] = (name, trial), trial
            if (outcome := preflight.folder.outcome(trial)).is_due(self.refresh):
                preflight.due[trial.folder], run = trial, outcome.run
                if not (self.refresh and outcome.stale):
                    _check_scorable(run)
                due.append((plan, run if run.has_progress else donor_for(preflight.folder, plan) or run))
        self.names.learn(first, preflight.folder.outcome(variant.trials[seeds[0]]))
        speeds: dict[int, float] = {}
        preflight.seconds[name] = sum(self.seconds(plan, run, first, cost, speeds) for plan, run in due)

    def trial(self, variant: str, plan: Plan, key: str, metrics: str) -> Trial:
        """Finds a plan its run folder, and enters its spec and its stages'."""
        preflight, stages = self.preflight, _stages(plan)
        folder = folder_for(preflight.folder, variant, plan, key, preflight.specs)
        preflight.specs[folder] = plan.resolved
        preflight.stages |= {name: stage.spec for name, stage in stages.items()}
        data = sorted({each.split.fingerprint for each in (plan, *stages.values()) if each.split is not None})
        return Trial(
            folder=folder,
            identity=plan.identity,
            metrics=metrics,
            sampling=sampling(plan.spec),
            steps=plan.spec.train.steps,
            stages=[*stages],
            data=data,
        )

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


def _reseeded(plan: Plan, resolved: Resolved, begun: Collection[str]) -> Plan:
    """A plan for its identity alone. Data and weights are opened again only if the seed has a say in them."""
    places = [place for place, _, _ in differences(plan.spec.model_dump(), resolved.spec.model_dump())]
    if any(place[-1] != "seed" or "data" in place for place in places):
        return make_plan(resolved, begun=begun)
    stages = {name: _reseeded(stage, resolved.stage(name), begun) for name, stage in plan.stages.items()}
    return replace(plan, resolved=resolved, stages=stages)


def _check_scorable(run: Run) -> None:
    """Refuses work that would cost a finished run the scores that it has."""
    if run.is_complete and not run.weights.exists() and not has_checkpoint(run):
        advice = "Put them back, restore the study's metrics, or delete that folder to train it again."
        raise ZooError(f"{run.path} cannot be scored again, since its weights and checkpoints are gone. {advice}")


def _stages(plan: Plan) -> dict[str, Plan]:
    """Those that are trained for it, at any depth, by folder name."""
    found: dict[str, Plan] = {}
    for name, stage in plan.stages.items():
        if not stage.ready:
            found |= _stages(stage) | {f"{name}-{stage.identity}": stage}
    return found


def _blamed(problem: Problem, variant: str, design: Design) -> Problem:
    """Names the variant in a problem whose file does not."""
    if variant == design.baseline or brief(variant) in problem.source:
        return problem
    return replace(problem, message=f"{problem.message} (In the variant {brief(variant)}.)")
