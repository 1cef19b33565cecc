"""Diffusion on the tokens of motions."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.architectures.sequences import Layout
from zoo.datasets.base import Batch
from zoo.spaces.base import MotionSpace
from zoo.systems.masked.family import Masked
from zoo.systems.motion_family import Given, MotionGenerator, Order
from zoo.systems.motions import Motion
from zoo.systems.tokenizer import ClipTokenizer, Tokenizer


class MaskedMotions(Masked, MotionGenerator):
    models = MotionSpace
    usual_metrics = ("code_usage", "joint_error", "smoothness")
    tokenizer: ClipTokenizer

    def hold(self, tokenizer: Tokenizer, max_frames: int | None) -> None:
        super().hold(tokenizer, max_frames)
        self.stride = tokenizer.stride
        self.usual_frames.fill_(self.max_frames)

    def tokenize(self, motions: Motion | Sequence[Motion]) -> list[Tensor]:
        """The tokens of each motion (frames, J, 3)."""
        return self.tokenizer.tokenize(motions)

    def detokenize(self, tokens: Tensor | Sequence[Tensor]) -> list[Tensor]:
        """The motion of each token sequence."""
        return self.tokenizer.detokenize(tokens)

    def draw_chunk(self, request: Batch | None, order: Order, given: Sequence[Given]) -> list[Tensor]:
        layout = Layout(order.lengths, self.device).grouped(self.stride)
        predict, known = self.predictor(request, layout, order.guidance), self._known(given) if given else None
        tokens = self.walk(order.sampler, predict, layout, order.seed, order.numbers, known)
        return self.tokenizer.decode_all(layout.split(tokens))

    def _known(self, given: Sequence[Given]) -> Tensor:
        """The packed tokens of motions, with −1 for each that spans a frame which is not kept."""
        spans = torch.cat([F.pad(kept, (0, -len(kept) % self.stride), value=True) for _, kept in given])
        tokens = torch.cat(self.tokenize([joints for joints, _ in given]))
        return tokens.where(spans.view(-1, self.stride).all(1).to(self.device), -1)
