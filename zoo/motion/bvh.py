"""The BVH format: a tree of joints, and a row of channel values for each frame.

The maintained libraries each leave out part of it, such as position channels below the root.
"""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.core.runtime.files import write_text
from zoo.core.runtime.reading import read_text
from zoo.motion.rotations import about, rotated

AXES = "XYZ"
POSITIONS = tuple(f"{axis}position" for axis in AXES)
ROTATIONS = tuple(f"{axis}rotation" for axis in AXES)
END = ".end"
"""An End Site is named after its joint, with this appended."""

_STATEMENT = re.compile(
    r"""\s*(?: (?P<joint>(?:ROOT|JOINT)[ \t]++(?P<name>[^\n{]++)|End[ \t]+Site[^\n{]*+) \s*\{
    \s* OFFSET (?P<offset>(?:\s+[-+.\deE]+){3})
    (?: \s+ CHANNELS \s+ (?P<count>\d{1,2}) (?P<channels>(?:\s+[XYZ](?:position|rotation))*) )?
    | (?P<close>\}) | HIERARCHY
    | MOTION \s+ Frames\s*:\s*(?P<frames>\d{1,12}) \s+ Frame\s+Time\s*:\s*(?P<time>\S+) )""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class Node:
    """A joint or an End Site. The root's parent is −1."""

    name: str
    parent: int
    offset: tuple[float, ...]
    channels: tuple[str, ...] = ()
    is_end: bool = False


@dataclass(frozen=True)
class Take:
    """The content of a BVH file.

    Args:
        nodes: Depth first, as in the file.
        values: (frames, channels) in float64: degrees, and lengths in the file's own unit.
        fps: Frames per second.
    """

    nodes: Sequence[Node]
    values: Tensor
    fps: float

    @property
    def columns(self) -> list[dict[str, int]]:
        """Where each node's channels are in `values`."""
        starts = accumulate((len(node.channels) for node in self.nodes), initial=0)
        return [
            {channel: start + k for k, channel in enumerate(node.channels)}
            for node, start in zip(self.nodes, starts, strict=False)
        ]

    def pose(self) -> tuple[Tensor, Tensor]:
        """Every node's position (frames, nodes, 3) and rotation (frames, nodes, 3, 3) in the world."""
        frames, identity, additive = len(self.values), torch.eye(3).double(), self._adds_to_offsets()
        positions: list[Tensor] = []
        rotations: list[Tensor] = []
        for node, columns in zip(self.nodes, self.columns, strict=True):
            above = identity.expand(frames, 3, 3) if node.parent < 0 else rotations[node.parent]
            shift, rotation = identity.new_tensor(node.offset).repeat(frames, 1), above
            for channel, column in columns.items():
                axis = AXES.index(channel[0])
                if channel in ROTATIONS:
                    rotation = rotation @ about(identity[axis], self.values[:, column].deg2rad())
                else:
                    shift[:, axis] = self.values[:, column] + additive * node.offset[axis]
            positions.append(shift if node.parent < 0 else positions[node.parent] + rotated(above, shift))
            rotations.append(rotation)
        return torch.stack(positions, 1), torch.stack(rotations, 1)

    def at_rest(self) -> "Take":
        """One frame of the pose that the offsets describe."""
        additive = self._adds_to_offsets()
        values = [
            0.0 if additive or channel in ROTATIONS else node.offset[AXES.index(channel[0])]
            for node in self.nodes
            for channel in node.channels
        ]
        return replace(self, values=self.values.new_tensor([values]))

    def _adds_to_offsets(self) -> bool:
        """Most programs write a position channel in place of the offset, but some write the change from it."""
        votes = [
            abs(value) < abs(value - offset)
            for node, columns in zip(self.nodes[1:], self.columns[1:], strict=True)
            for channel, offset in zip(POSITIONS, node.offset, strict=True)
            if channel in columns and offset
            for value in self.values[:1, columns[channel]].tolist()
        ]
        return len(votes) > 6 and sum(votes) > len(votes) / 2  # a pelvis that travels below a fixed root is no sign


def read_take(path: Path) -> Take:
    text = read_text(path)
    nodes: list[Node] = []
    parent, at = -1, 0

    def mistake(message: str) -> ZooError:
        line = text.count("\n", 0, len(text) - len(text[at:].lstrip())) + 1
        return ZooError(f"{path}, line {line}: {message}")

    while (match := _STATEMENT.match(text, at)) and not match["time"]:
        if match["joint"] and (nodes or match["name"]):
            if parent < 0 and nodes:
                raise mistake("a second skeleton starts here. Export one character to a file.")
            try:
                nodes.append(_node(match, nodes, parent))
            except ValueError as error:
                raise mistake(f"this joint is damaged: {error}.") from error
            parent = len(nodes) - 1
        elif match["close"] and parent >= 0:
            parent = nodes[parent].parent
        elif match["joint"] or match["close"]:
            break
        at = match.end()
    if not match or not match["time"] or parent >= 0 or not any(node.channels for node in nodes):
        raise mistake("this is not BVH, or it is damaged or cut short here. Export it again.")
    try:
        fps = 1 / float(match["time"])
    except (ValueError, ZeroDivisionError):
        fps = 0
    if not 0.1 <= fps <= 10_000:
        raise mistake(f'the Frame Time "{match["time"]}" must be the seconds between frames, such as 0.0333333.')
    values = _values(path, text, match.end(), sum(len(node.channels) for node in nodes))
    if abs(len(values) - int(match["frames"])) > 1:  # exporters often miscount by one
        raise mistake(f"it declares {match['frames']} frames but has {len(values)}. Export it again.")
    return Take(nodes, values, round(fps) if abs(round(fps) / fps - 1) < 5e-4 else fps)  # times are written rounded


def write_take(take: Take, path: Path) -> None:
    lines, opened = ["HIERARCHY"], [-1]

    def close_down_to(parent: int) -> None:
        while opened[-1] != parent:
            opened.pop()
            lines.append("\t" * (len(opened) - 1) + "}")

    for number, node in enumerate(take.nodes):
        close_down_to(node.parent)
        heading = "End Site" if node.is_end else f"{'JOINT' if number else 'ROOT'} {node.name}"
        block = [heading, "{", "\tOFFSET " + " ".join(f"{value:.6f}" for value in node.offset)]
        block += [] if node.is_end else [" ".join([f"\tCHANNELS {len(node.channels)}", *node.channels])]
        lines += ["\t" * (len(opened) - 1) + line for line in block]
        opened.append(number)
    close_down_to(-1)
    lines += ["MOTION", f"Frames: {len(take.values)}", f"Frame Time: {1 / take.fps:.9f}"]
    lines += [" ".join(f"{value:.6f}" for value in row) for row in take.values.tolist()]
    write_text(path, "\n".join(lines) + "\n")


def _node(match: re.Match[str], nodes: Sequence[Node], parent: int) -> Node:
    offset = tuple(map(float, match["offset"].split()))
    channels = tuple(channel.capitalize() for channel in (match["channels"] or "").split())
    if not len(channels) == len(set(channels)) == int(match["count"] or 0):
        raise ValueError(f"its {match['count']} channels must be as many different positions and rotations")
    return Node((match["name"] or nodes[parent].name + END).strip(), parent, offset, channels, not match["name"])


def _values(path: Path, text: str, start: int, width: int) -> Tensor:
    if not text[start:].strip():
        return torch.zeros(0, width, dtype=torch.float64)
    if (values := _numbers(text[start:], width)) is not None:
        return values
    lines = enumerate(text[start:].split("\n"), start=text.count("\n", 0, start) + 1)
    wrong = next(number for number, line in lines if line.strip() and _numbers(line, width) is None)
    raise ZooError(f"{path}, line {wrong}: a frame must be {width} numbers, one for each channel. Export it again.")


def _numbers(text: str, width: int) -> Tensor | None:
    try:
        values = np.loadtxt(io.StringIO(text), comments=None, ndmin=2)
    except ValueError:
        return None
    return torch.from_numpy(values) if values.shape[1] == width else None
