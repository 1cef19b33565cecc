"""Checks that each name in a study's "logged" and "scores" will give a row."""

from collections.abc import Iterable

from zoo.core.errors import Problem, SpecError, brief, suggest
from zoo.core.runtime.progress import note
from zoo.core.specs.spec import Spec
from zoo.metrics.base import NotMeasurableError, Subject
from zoo.studies.outcomes import Outcome
from zoo.studies.scores import LOGGED, Label, final_scores, matching
from zoo.studies.variants import Design
from zoo.training.cost import Cost
from zoo.training.plan import Plan


def check_logged(design: Design, specs: Iterable[Spec], costs: Iterable[Cost]) -> None:
    logged = {"step", "seconds/step", *(name for cost in costs for name in cost.logged)}
    if any(spec.train.rate for spec in specs):
        logged.add("rate/multiplier")
    problems = [
        Problem(design.origin.name, ("logged",), f"no variant logs {brief(name)}. {_advice(name, logged)}")
        for name in design.study.logged
        if name not in logged
    ]
    if problems:
        raise SpecError(problems)


class ScoreNames:
    """Gathers the names that the variants' metrics give, until each of the study's "scores" is among them."""

    def __init__(self, design: Design, specs: Iterable[Spec]) -> None:
        self.design = design
        self.given = {Label(LOGGED, name) for name in design.study.logged}
        self.declared: set[Label] = set()
        self.undeclared: set[str] = set()
        self.tried: set[str] = set()
        for spec in specs:
            for metric, entry in spec.metrics.items():
                # Not inherited, since a subclass may give others.
                names = vars(entry.__component__.product).get("score_names")
                self.declared |= {Label(metric, name) for name in names or ()}
                if names is None:
                    self.undeclared.add(metric)

    @property
    def unfound(self) -> list[str]:
        """A declared name stands for itself with anything in brackets."""
        return [
            name
            for name in self.design.study.scores or ()
            if not matching(name, self.given) and not matching(name.partition("[")[0], self.declared)
        ]

    def learn(self, plan: Plan, outcome: Outcome) -> None:
        """Finds the names that metrics do not declare: in a variant's finished run, or by scoring it untrained."""
        if not self.unfound:
            return
        if outcome.state == "finished":
            self.given |= final_scores(outcome.run).keys()
        elif outcome.trial.metrics not in self.tried:
            self.tried.add(outcome.trial.metrics)
            for metric in sorted(self.undeclared & plan.parts.metrics.keys()):
                if self.unfound:
                    self._try(plan, metric)

    def check(self) -> None:
        known = {label.name for label in self.given | self.declared}
        problems = [
            Problem(self.design.origin.name, ("scores",), f"no metric gives {brief(name)}. {_advice(name, known)}")
            for name in self.unfound
        ]
        if problems:
            raise SpecError(problems)

    def _try(self, plan: Plan, metric: str) -> None:
        note(f'Trying the metric "{metric}" on untrained weights, for the names of its scores.')
        system = plan.parts.system
        try:
            plan.begin()
            system.to(plan.device()).eval().attach(plan.split)
            scores = plan.parts.metrics[metric](Subject(system, plan.parts.data, plan.spec.seed))
            self.given |= {Label(metric, score.name) for score in scores}
        except NotMeasurableError:
            return
        except Exception as error:  # it may work only on trained weights
            note(f'"scores" cannot be checked, since that failed: {error}')
            self.given |= {Label(metric, name) for name in self.unfound}
        finally:
            system.cpu()


def _advice(name: str, known: set[str]) -> str:
    if sides := sorted(each for each in known if each.startswith(f"{name}.")):
        return f"It has a value for each network. Choose from: {', '.join(sides)}."
    return suggest(name, known)
