"""The stage behind dynamic priority: an agent learns which tokens an example can least do without."""

from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from zoo.architectures.motion import Ranker
from zoo.architectures.sequences import Layout
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError
from zoo.core.markers import Default
from zoo.datasets.motions import Frames
from zoo.losses.base import Term
from zoo.optimizers.base import OptimizerFactory
from zoo.systems import motion_tokenizer
from zoo.systems.tensors import published
from zoo.systems.tokenized import Tokenized, TokenTensors
from zoo.systems.tokenizer import Tokenizer

Share = Annotated[float, Field(gt=0, le=1)]

NEVER = -1e4
"""The logit of padding. At −∞ the gradient of a log-sum would be NaN."""


class AgentTensors(TokenTensors["TokenAgent"]):
    logged = ("error",)

    @published
    def log_probability(self) -> Tensor:
        """ln π of each draw's ordered choice of positions, (draws, N)."""
        return choice_log_probability(self._logits, self._order, self._count)

    @published
    def reward(self) -> Tensor:
        """Minus the squared error of the example decoded from each draw's tokens alone, (draws, N)."""
        return -self.system.errors(self.tokens, self._order, self._count, *self._read)

    @published
    def error(self) -> Tensor:
        """The mean of that squared error."""
        return -self.reward.mean()

    @published
    def _logits(self) -> Tensor:
        return self.system.padded_logits(self.tokens, self._layout)

    @published
    def _order(self) -> Tensor:
        return drawn_order(self._logits, self._layout.pad(self._uniform("choice", self.system.draws)).movedim(2, 0))

    @published
    def _count(self) -> Tensor:
        least, most = self.system.kept  # drawn apart from the agent, or keeping everything would win
        return kept_count(self._layout, least + (most - least) * self.draws.uniform("share"))


EXAMPLE: dict[str, Any] = {
    "data": motion_tokenizer.DATA,
    "stages": {"tokenizer": motion_tokenizer.EXAMPLE},
    "system": {"type": "token_agent", "ranker": {"width": 8, "layers": 1}, "losses": {"policy": {"type": "reinforce"}}},
    "train": {"steps": 2, "batch_size": 4},
}


@register("system", "token_agent", example=EXAMPLE)
class TokenAgent(Tokenized):
    """Chooses positions without replacement, so that the frozen decoder rebuilds an example from their tokens.

    Every other position takes the nearest chosen token. The paper gives the idea and no details, so these are ours.

    Args:
        ranker: Gives each position a logit.
        optimizer: Its optimiser.
        draws: Choices for each example, which serve as each other's baseline.
        kept: The range of the share of tokens that an example keeps.
        max_frames: The longest clip that it trains on; null for images.
    """

    tensors = AgentTensors
    usual_metrics = ("token_selection",)

    def __init__(
        self,
        *,
        tokenizer: Tokenizer,
        ranker: Annotated[Ranker, Default({"type": "token_ranker"})],
        losses: dict[str, Term],
        optimizer: Annotated[OptimizerFactory, Default({"type": "adam"})],
        draws: Annotated[int, Field(ge=2)] = 4,
        kept: tuple[Share, Share] = (0.1, 0.5),
        max_frames: Annotated[Frames | None, Default("${data.max_frames}")],
    ) -> None:
        super().__init__(losses=losses, phases=[{"ranker": optimizer}])
        self.hold(tokenizer, max_frames)
        if ranker.code_dim != tokenizer.codebook.width:
            raise ArgumentError("ranker.code_dim", f"the tokeniser's codes have {tokenizer.codebook.width}. Match it.")
        self.ranker, self.draws, self.kept = ranker, draws, kept

    def forward(self, tokens: Tensor, layout: Layout) -> Tensor:
        """A logit for each packed token."""
        return torch.as_tensor(self.ranker(self.tokenizer.codebook(tokens), layout))

    def padded_logits(self, tokens: Tensor, layout: Layout) -> Tensor:
        return layout.pad(self(tokens, layout)).masked_fill(~layout.valid, NEVER)

    @torch.no_grad()
    def errors(self, tokens: Tensor, order: Tensor, count: Tensor, data: Tensor, frames: Layout) -> Tensor:
        """The mean squared error (draws, N) when an example keeps the first `count` of `order` (draws, N, L)."""
        tokenizer, draws = self.tokenizer, len(order)
        layout, places = frames.grouped(tokenizer.stride), torch.arange(order.shape[2], device=order.device)
        chosen = torch.where(places < count[:, None], order, order[:, :, :1])
        dropped = torch.ones_like(order).scatter_(2, chosen, 0)
        nearest = (tokenizer.distances(len(places)) + len(places) * dropped[:, :, None]).argmin(3)
        filled = layout.pad(tokens).expand_as(nearest).gather(2, nearest).flatten(0, 1)
        decoded = tokenizer.from_tokens(layout.repeated(draws).pack(filled), frames.repeated(draws))
        decoded = decoded.unflatten(0, (draws, -1))
        errors = F.mse_loss(decoded, tokenizer.normalized(data).expand_as(decoded), reduction="none").mean(3)
        return (errors * frames.valid).sum(2) / frames.valid.sum(1)


def kept_count(layout: Layout, share: Tensor | float) -> Tensor:
    return (share * layout.valid.sum(1)).round().long().clamp(min=1)


def drawn_order(logits: Tensor, uniform: Tensor) -> Tensor:
    """Positions in the order of drawing them without replacement, by adding Gumbel noise (Kool et al., 2019)."""
    return (logits.detach() - (-uniform.clamp(min=1e-20).log()).log()).argsort(descending=True)


def choice_log_probability(logits: Tensor, order: Tensor, count: Tensor) -> Tensor:
    """ln of the chance of drawing the first `count` positions of `order`, in that order."""
    drawn = logits.expand_as(order).gather(-1, order)
    each = drawn - drawn.flip(-1).logcumsumexp(-1).flip(-1)
    return (each * (torch.arange(order.shape[-1], device=order.device) < count[:, None])).sum(-1)
