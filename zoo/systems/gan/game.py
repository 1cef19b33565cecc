"""Makes one game of a GAN's losses: who plays each side, and against what."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from zoo.augments.base import Augment
from zoo.core.errors import ArgumentError
from zoo.losses.adversarial import Adversarial
from zoo.losses.base import Term
from zoo.losses.text_to_image import Cooperative, MatchingDiscriminator, MatchingGenerator

HALVES = {"discriminator": MatchingDiscriminator, "generator": MatchingGenerator}
"""The losses that play only one side."""
FAKE_SCORES = {"fake_score", "fake_logits", "generator_logits"}


class WithWrongPairs(Term):
    """A loss on scores whose discriminator also plays against real images that go against the condition.

    They stand where the fakes do, for the conditional heads alone. Against fakes only, a discriminator has easier
    things to look at than the condition.
    """

    WRONG = (("real_score", "matched_score"), ("fake_score", "wrong_score"), ("fake", "wrong"))

    def __init__(self, term: Term) -> None:
        super().__init__(term.loss, weight=term.weight, updates=term.updates)
        self.plain = term.forward  # not the term, whose weights would be saved twice
        self.swaps = {name: other for name, other in self.WRONG if name in term.needs}
        self.needs = (*term.needs, *self.swaps.values())

    def forward(self, tensors: Mapping[str, object]) -> dict[str | None, Tensor]:
        values = self.plain(tensors)
        if "discriminator" in values:
            wrong = self.plain({**tensors, **{name: tensors[other] for name, other in self.swaps.items()}})
            values["discriminator"] = values["discriminator"] + wrong["discriminator"]
        return values


class Game:
    """The terms of a spec, as a GAN plays them.

    Args:
        losses: The terms as the spec has them.
        allies: The networks that take the generator's side, itself included.
        conditional: Whether the discriminator judges a condition.

    Attributes:
        remarks: What to tell the user when training starts.
    """

    def __init__(self, losses: Mapping[str, Term], allies: Sequence[str], *, conditional: bool) -> None:
        self.terms, self.remarks = dict(losses), list[str]()
        for term in losses.values():
            if term.updates == Cooperative.updates:
                term.updates = tuple(allies)
        for side in HALVES:
            self._settle(side)
        self._check_signs()
        for name, term in self.terms.items():
            if conditional and {"real_score", "fake_score"} <= set(term.needs):
                self.terms[name] = WithWrongPairs(term)

    def check_augment(self, augment: Augment) -> None:
        unsigned = [name for name, loss in self._wholes("discriminator").items() if not loss.signed]
        if augment.reads_signs and unsigned:
            cause = f'it reads overfitting from the signs of the scores, which mean nothing under "{unsigned[0]}"'
            advice = "Make that loss non_saturating or hinge, or use diff_augment."
            raise ArgumentError("augment.type", f"{cause}: only their differences count there. {advice}")

    def check_sides(self) -> None:
        """Refuses half a game. Only training asks, since weights open without the plugins that played a side."""
        playing = {name: term for name, term in self.terms.items() if FAKE_SCORES.intersection(term.needs)}
        for side in HALVES:
            if playing and not any(term.trains(side) for term in playing.values()):
                advice = f'Add a term {{"type": "matching_{side}"}}, or use a loss with both sides, such as hinge.'
                raise ArgumentError(f"losses.{min(playing)}", f"no loss plays the {side}'s side against it. {advice}")

    def _wholes(self, side: str) -> dict[str, Adversarial]:
        """The losses with both sides that play this one."""
        active = {name: term.loss for name, term in self.terms.items() if term.weight and term.trains(side)}
        return {name: loss for name, loss in active.items() if isinstance(loss, Adversarial)}

    def _halves(self, side: str) -> list[str]:
        return [name for name, term in self.terms.items() if term.weight and isinstance(term.loss, HALVES[side])]

    def _settle(self, side: str) -> None:
        """A loss with both sides plays both, since its halves are made for each other."""
        wholes = list(self._wholes(side))
        for name in self._halves(side) if wholes else ():
            self.terms[name].weight = 0
            self.remarks.append(f'The loss "{name}" is only logged, since "{wholes[0]}" plays the {side}\'s side too.')
        if len(wholes) > 1:
            self.remarks.append(f"The losses {' and '.join(wholes)} each play the {side}'s side, and add up.")

    def _check_signs(self) -> None:
        contrary = [name for side in HALVES for name, loss in self._wholes(side).items() if not loss.real_is_higher]
        halves = [name for side in HALVES for name in self._halves(side)]
        if contrary and halves:
            cause = f'it gives real images the lower score, and "{halves[0]}" the higher'
            raise ArgumentError(f"losses.{contrary[0]}.updates", f"{cause}. Let it play both sides.")
