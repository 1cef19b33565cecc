"""An edit for latent directions to learn."""

from pydantic import PositiveFloat
from zoo.core.catalogue import register
from zoo.edits.base import Edit, Effect


@register("edit", "my_edit")
class MyEdit(Edit):
    """Warms the colours: adds α to red and takes it from blue.

    Args:
        limit: Training amounts are uniform within ± this.
    """

    unit = "intensity"
    effect = Effect(colour=(1, 0, -1))

    def __init__(self, *, limit: PositiveFloat = 0.5) -> None:
        self.limit = limit

    def limits(self, size: int) -> tuple[float, float]:
        return -self.limit, self.limit
