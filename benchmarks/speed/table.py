"""The lines of the table."""

import math
import os
from pathlib import Path
from typing import NamedTuple

HEADER = """\
| Work | Ours | Share of peak | Beside the peer as it comes | Beside the tuned peer | Peak MB: ours, peer, tuned |
| --- | --- | --- | --- | --- | --- |"""


class Timing(NamedTuple):
    seconds: float
    memory: float | None = None
    flops: float | None = None


class Line(NamedTuple):
    """Our time beside a peer's, as it comes and at its best. `targets` has a ratio to reach for each."""

    title: str
    ours: Timing
    plain: Timing | None = None
    tuned: Timing | None = None
    targets: tuple[float | None, float | None] = (None, None)

    def row(self, peak_flops: float) -> str:
        ours, timings = self.ours, (self.ours, self.plain, self.tuned)
        cells = [
            self.title,
            f"{ours.seconds:.3g} s" if math.isfinite(ours.seconds) else "never",
            f"{ours.flops / ours.seconds / peak_flops:.0%}" if ours.flops else "",
            *map(self._ratio, timings[1:], self.targets),
            ", ".join(f"{each.memory / 1e6:,.0f}" for each in timings if each and each.memory),
        ]
        return f"| {' | '.join(cells)} |"

    def _ratio(self, peer: Timing | None, target: float | None) -> str:
        if peer is None:
            return ""
        ratio = peer.seconds / self.ours.seconds
        return f"{ratio:.2f}×" + (f" (**short** of {target:g})" if target and ratio < target else "")


def data_folder(name: str) -> Path:
    if "ZOO_TEST_DATA" not in os.environ:
        raise SystemExit(f"This line needs real data. Set ZOO_TEST_DATA to a folder that holds {name}/.")
    return Path(os.environ["ZOO_TEST_DATA"], name)
