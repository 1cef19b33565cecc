"""Motions as animations and as still pictures."""

import math
import textwrap
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from zoo.motion.clips import Clips
from zoo.motion.resampling import resample
from zoo.motion.rotations import turned
from zoo.motion.skeletons import Skeleton
from zoo.reports.pictures import save_sheet

SIDE, STRIP_COLUMN, CAPTION_HEIGHT = 256, 128, 44
"""Pixels. Pictures are drawn `OVERSAMPLING` times as large, then reduced, which smooths their lines."""
OVERSAMPLING = 2
MOST_COLUMNS, STRIP_POSES = 4, 8
MOST_FPS = 50
"""Browsers slow down a GIF whose frames last less than two hundredths of a second."""
AZIMUTH, ELEVATION = math.radians(40), math.radians(15)
COLOURS = {
    "left": (222, 110, 40),
    "right": (40, 110, 200),
    "middle": (45, 45, 50),
    "floor": (205, 205, 210),
    "trail": (90, 160, 110),
}


def save_clips(clips: Clips, path: Path) -> None:
    """A GIF of the clips side by side, at their true speed. Left limbs are orange and right limbs blue."""
    fps = min(clips.fps, MOST_FPS)
    views = [_View(resample(joints.detach().cpu(), clips.fps, fps), clips.skeleton) for joints in clips.joints]
    columns, height = min(len(views), MOST_COLUMNS), SIDE + CAPTION_HEIGHT if clips.captions else SIDE
    corners = [(SIDE * (k % columns), height * (k // columns)) for k in range(len(views))]
    sheet = Image.new("RGB", (SIDE * columns, height * math.ceil(len(views) / columns)), "white")
    for caption, (x, y) in zip(clips.captions, corners, strict=False):
        sheet.paste(_caption(caption, SIDE), (x, y + SIDE))
    count = max(map(len, views))

    def frames() -> Iterator[Image.Image]:
        for frame in range(count):
            for view, corner in zip(views, corners, strict=True):
                if frame < len(view):  # a shorter clip holds its last pose
                    sheet.paste(view.draw(frame, SIDE), corner)
            yield sheet.quantize(palette=_palette(), dither=Image.Dither.NONE)

    # A GIF counts in hundredths of a second: rounding each frame's end, not its length, keeps the speed.
    durations = [10 * (round(100 * (frame + 1) / fps) - round(100 * frame / fps)) for frame in range(count)]
    pictures = frames()
    save_sheet(next(pictures), path, save_all=True, append_images=pictures, duration=durations, loop=0, optimize=False)


def save_strip(clips: Clips, path: Path) -> None:
    """A picture with a row of evenly spaced poses for each clip."""
    width, height = STRIP_COLUMN * STRIP_POSES, SIDE + CAPTION_HEIGHT // 2 if clips.captions else SIDE
    sheet = Image.new("RGB", (width, height * len(clips.joints)), "white")
    for row, joints in enumerate(clips.joints):
        view = _View(joints.detach().cpu(), clips.skeleton)
        for column in range(STRIP_POSES):
            frame = round(column * (len(view) - 1) / (STRIP_POSES - 1))
            sheet.paste(view.draw(frame, STRIP_COLUMN), (STRIP_COLUMN * column, height * row))
        if clips.captions:
            sheet.paste(_caption(clips.captions[row], width, lines=1), (0, height * row + SIDE))
    save_sheet(sheet, path)


class _View:
    """One clip, seen from its front left by a camera that follows the root over a fixed floor."""

    def __init__(self, joints: Tensor, skeleton: Skeleton) -> None:
        self.joints, self.skeleton = joints.float().nan_to_num(0, 0, 0).clamp(-1e4, 1e4), skeleton
        leg, highest = skeleton.leg_length(self.joints), float(self.joints[..., 1].max())
        self.span = max(2.9 * leg, 1.25 * highest, 0.1)  # metres from the top of the picture to its bottom
        self.ground = self.joints[:, 0] * torch.tensor([1, 0, 1])

    def __len__(self) -> int:
        return len(self.joints)

    def draw(self, frame: int, width: int) -> Image.Image:
        picture = Image.new("RGB", (width * OVERSAMPLING, SIDE * OVERSAMPLING), "white")
        pen, centre = ImageDraw.Draw(picture), self.ground[frame]

        def seen(points: Tensor) -> Tensor:
            x, y, depth = turned(points - centre, torch.tensor(-AZIMUTH)).unbind(-1)
            up = y * math.cos(ELEVATION) - depth * math.sin(ELEVATION)
            scale = picture.height / self.span
            return torch.stack([picture.width / 2 + x * scale, 0.86 * picture.height - up * scale, depth], -1)

        for line in seen(self._floor(centre))[..., :2].flatten(1).tolist():
            pen.line(line, COLOURS["floor"], OVERSAMPLING)
        pen.line(seen(self.ground[: frame + 1])[:, :2].flatten().tolist(), COLOURS["trail"], OVERSAMPLING)
        points = seen(self.joints[frame]).tolist()
        for chain in sorted(self.skeleton.chains, key=lambda chain: points[chain[-2]][2]):
            colour = COLOURS.get(self.skeleton.names[chain[-1]].split("_")[0], COLOURS["middle"])
            pen.line([tuple(points[joint][:2]) for joint in chain], colour, 3 * OVERSAMPLING, "curve")
        pen.circle(points[self.skeleton.names.index("head")][:2], 7 * OVERSAMPLING, COLOURS["middle"])
        return picture.reduce(OVERSAMPLING)

    def _floor(self, centre: Tensor) -> Tensor:
        """The ends (lines, 2, 3) of the half-metre grid round a point."""
        reach = self.span / 2.5
        ends = []
        for axis in (0, 2):
            low, high = (2 * (float(centre[axis]) + edge) for edge in (-min(reach, 5), min(reach, 5)))
            lines = centre.repeat(len(marks := torch.arange(math.ceil(low), math.floor(high) + 1)), 2, 1)
            lines[..., axis] = marks[:, None] / 2
            lines[..., 2 - axis] += torch.tensor([-reach, reach])
            ends.append(lines)
        return torch.cat(ends)


def _caption(text: str, width: int, lines: int = 3) -> Image.Image:
    picture = Image.new("RGB", (width, CAPTION_HEIGHT), "white")
    wrapped = textwrap.fill(text, int(width / 6.2), max_lines=lines, placeholder="...")
    font = ImageFont.load_default(12)
    ImageDraw.Draw(picture).text((width / 2, 0), wrapped, COLOURS["middle"], font, "ma", spacing=2, align="center")
    return picture


@cache
def _palette() -> Image.Image:
    """Each colour, fading to white."""
    fades = [(colour, step / 6) for colour in COLOURS.values() for step in range(7)]
    picture = Image.new("P", (1, 1))
    picture.putpalette([round(value + (255 - value) * fade) for colour, fade in fades for value in colour])
    return picture
