"""The geometry of line charts, which the page draws as SVG.

Every run ends by writing a page, and a plotting library would take longer over it than a small run takes to train.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

LEFT, RIGHT, TOP, BOTTOM = 52, 330, 8, 168
MOST_POINTS = 200
LOG_RATIO = 100

Curve = Sequence[tuple[float, float]]
"""Steps and values."""


@dataclass(frozen=True)
class Chart:
    """Lines, as the number of their colour with their points, and ticks, as positions with labels."""

    title: str
    lines: list[tuple[int, list[tuple[float, float]]]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def chart(title: str, curves: Mapping[int, Sequence[Curve]]) -> Chart | None:
    """Curves by colour, on a log scale if they are positive and span two decades. None if nothing is finite."""
    finite = [(colour, [p for p in each if math.isfinite(p[1])]) for colour in curves for each in curves[colour]]
    lines = [(colour, _thinned(np.array(points, dtype=float))) for colour, points in finite if points]
    if not lines:
        return None
    steps, values = np.concatenate([points for _, points in lines]).T
    is_log = values.min() > 0 and values.max() > LOG_RATIO * values.min()
    scale = np.log10 if is_log else np.asarray
    across, up = _ticks(0, steps.max(), whole=True), _ticks(scale(values).min(), scale(values).max(), whole=is_log)

    def x(at: np.ndarray) -> list[float]:
        return list(np.interp(at, across[[0, -1]], [LEFT, RIGHT]).round(1).tolist())

    def y(at: np.ndarray) -> list[float]:
        return list(np.interp(at, up[[0, -1]], [BOTTOM, TOP]).round(1).tolist())

    return Chart(
        title=f"{title} (log scale)" if is_log else title,
        lines=[(colour, list(zip(x(p[:, 0]), y(scale(p[:, 1])), strict=True))) for colour, p in lines],
        x_ticks=list(zip(x(across), (f"{step:,.0f}" for step in across), strict=True)),
        y_ticks=list(zip(y(up), (f"{value:g}" for value in (10**up if is_log else up)), strict=True)),
    )


def _thinned(points: np.ndarray) -> np.ndarray:
    """The means of runs of neighbours, so that a long log makes no large page."""
    if len(points) <= MOST_POINTS:
        return points
    return np.stack([piece.mean(0) for piece in np.array_split(points, MOST_POINTS)])


def _ticks(low: float, high: float, *, whole: bool) -> np.ndarray:
    """About five round values that enclose a range."""
    if math.isclose(low, high, rel_tol=1e-6):
        low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = max(next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor * 5 >= high - low), float(whole))
    return np.arange(math.floor(low / step), math.ceil(high / step) + 1) * step
