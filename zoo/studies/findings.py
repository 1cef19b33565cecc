"""What a study found."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from zoo.studies.manifest import Manifest
from zoo.studies.outcomes import Outcome
from zoo.studies.statistics import Estimate


@dataclass
class Row:
    """One score of one variant.

    Args:
        status: How many of its runs count, what became of the others, and whether any is stale.
        values: By seed.
        protocol: How the values were measured, apart from their seeds.
        mean: With its 95% interval.
        difference: From the baseline, seed by seed, with its corrected 95% interval.
        verdict: "higher" or "lower" than the baseline, "includes zero", or why there is no such verdict.
        lost: By seed, what became of each run that is not among the values.
        is_sampled: Whether its values have a sampling error of their own.
    """

    score: str
    variant: str
    status: str
    values: dict[int, float] = field(default_factory=dict)
    protocol: dict[str, Any] = field(default_factory=dict)
    stale: bool = False
    mean: Estimate | None = None
    difference: Estimate | None = None
    verdict: str = ""
    lost: dict[int, str] = field(default_factory=dict)
    is_sampled: bool = False


@dataclass(frozen=True)
class Findings:
    """All that a study's table is written from.

    Args:
        path: The study folder.
        outcomes: Each variant's runs, by seed.
        comparisons: How many intervals of differences the table holds, which is what each is corrected for.
        notes: What a reader of the table must know: the method, failures, staleness and caveats.
    """

    path: Path
    manifest: Manifest
    outcomes: dict[str, dict[int, Outcome]]
    rows: list[Row]
    comparisons: int
    notes: list[str]
