"""The edits of Jahanian et al. (2020), with their training ranges as defaults."""

import math
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from zoo.core.catalogue import register
from zoo.edits.base import Edit, Effect


class _Whole(Edit):
    """Trains on whole amounts of either sign, never 0."""

    def draw(self, uniform: Tensor, size: int) -> Tensor:
        signed = 2 * uniform - 1
        most = self.limits(size)[1]
        return torch.where(signed < 0, -1, 1) * ((signed.abs() * most).floor() + 1).clamp(max=most)


class _Shift(_Whole):
    """A shift by whole pixels, with a = α/(S/2).

    Args:
        reach: Training shifts stay below this fraction of the image's side.
    """

    unit = "pixels"

    def __init__(self, *, reach: Annotated[float, Field(gt=0, le=0.5)] = 0.5) -> None:
        self.reach = reach

    def limits(self, size: int) -> tuple[float, float]:
        most = max(math.ceil(self.reach * size) - 1, 1)
        return -most, most

    def coefficient(self, amount: Tensor, size: int) -> Tensor:
        return amount / (size / 2)


@register("edit", "shift_x")
class ShiftX(_Shift):
    """Moves the content α pixels to the right."""

    effect = Effect(right=1)


@register("edit", "shift_y")
class ShiftY(_Shift):
    """Moves the content α pixels down."""

    effect = Effect(down=1)


@register("edit", "brightness")
class Brightness(Edit):
    """Adds α to every channel, on the scale where black is −1 and white is 1.

    Args:
        limit: Training amounts are uniform within ± this.
    """

    unit = "intensity"
    effect = Effect(colour=(1, 1, 1))

    def __init__(self, *, limit: PositiveFloat = 0.5) -> None:
        self.limit = limit

    def limits(self, size: int) -> tuple[float, float]:
        return -self.limit, self.limit


@register("edit", "colour", example={"channel": "red"})
class Colour(Brightness):
    """Adds α to one channel.

    Args:
        channel: "red", "green" or "blue".
    """

    def __init__(self, *, channel: Literal["red", "green", "blue"], limit: PositiveFloat = 0.5) -> None:
        super().__init__(limit=limit)
        self.effect = Effect(colour=(channel == "red", channel == "green", channel == "blue"))


@register("edit", "zoom")
class Zoom(Edit):
    """Multiplies the field of view by α, with a = ln α: 0.5 enlarges the central half, and 2 shrinks.

    Args:
        limit: Half of the training amounts are uniform on (1/limit, 1), and half on (1, limit).
    """

    unit = "× field of view"
    neutral = 1.0
    effect = Effect(shrink=1)

    def __init__(self, *, limit: Annotated[float, Field(gt=1)] = 4.0) -> None:
        self.limit = limit

    def limits(self, size: int) -> tuple[float, float]:
        return 1 / self.limit, self.limit

    def draw(self, uniform: Tensor, size: int) -> Tensor:
        signed = 2 * uniform - 1
        return 1 + signed * torch.where(signed < 0, 1 - 1 / self.limit, self.limit - 1)

    def coefficient(self, amount: Tensor, size: int) -> Tensor:
        return amount.log()


@register("edit", "rotate")
class Rotate(_Whole):
    """Turns the content α degrees anticlockwise about the centre, with a = α/45.

    Args:
        limit: The largest whole angle in training.
    """

    unit = "degrees"
    effect = Effect(turn=math.radians(45))

    def __init__(self, *, limit: Annotated[int, Field(ge=1, le=180)] = 44) -> None:
        self.limit = limit

    def limits(self, size: int) -> tuple[float, float]:
        return -self.limit, self.limit

    def coefficient(self, amount: Tensor, size: int) -> Tensor:
        return amount / 45
