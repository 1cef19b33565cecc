"""The first stage of M2DM."""

from typing import Annotated, Any

from zoo.architectures.motion import Autoencoder
from zoo.architectures.quantizer import Codebook
from zoo.architectures.text_motion_match import PUBLISHED_FRAMES
from zoo.core.catalogue import register
from zoo.core.markers import Default
from zoo.datasets.motions import Rate
from zoo.losses.base import Term
from zoo.optimizers.base import OptimizerFactory
from zoo.spaces.standard import MotionFeatures
from zoo.systems.tokenizer import ClipTokenizer, family

STATISTICS = ("mean", "std")
"""The buffers of the space, which its weights files hold as the tokeniser's own."""

DATA = {"type": "gaits", "count": 32}
AUTOENCODER = {"type": "motion_transformer", "width": 8, "layers": 1, "heads": 2}
EXAMPLE: dict[str, Any] = family.EXAMPLE | {
    "data": DATA,
    "system": family.EXAMPLE["system"] | {"type": "motion_tokenizer", "autoencoder": AUTOENCODER},
}


@register("system", "motion_tokenizer", example=EXAMPLE)
class MotionTokenizer(ClipTokenizer):
    """A Transformer VQ-VAE on motion features (Kong et al., 2023, eq. 1–4): `tokenizer` in that space.

    Args:
        fps: Frames per second of its motions.
    """

    def __init__(
        self,
        *,
        autoencoder: Autoencoder,
        codebook: Annotated[Codebook, Default({"type": "codebook"})],
        losses: dict[str, Term],
        optimizer: OptimizerFactory,
        codebook_optimizer: OptimizerFactory | None = None,
        fps: Annotated[Rate, Default("${data.fps}")],
    ) -> None:
        super().__init__(
            space=MotionFeatures(skeleton=autoencoder.skeleton, fps=fps, max_frames=PUBLISHED_FRAMES),
            autoencoder=autoencoder,
            codebook=codebook,
            losses=losses,
            optimizer=optimizer,
            codebook_optimizer=codebook_optimizer,
        )
        self.register_state_dict_post_hook(_store_statistics)  # type: ignore[no-untyped-call]
        self.register_load_state_dict_pre_hook(_recall_statistics)  # type: ignore[no-untyped-call]


def _store_statistics(_: object, state: dict[str, Any], prefix: str, *__: object) -> None:
    for name in STATISTICS:
        state[prefix + name] = state.pop(f"{prefix}space.{name}")


def _recall_statistics(_: object, state: dict[str, Any], prefix: str, *__: object) -> None:
    for name in STATISTICS:
        if prefix + name in state:
            state[f"{prefix}space.{name}"] = state.pop(prefix + name)
