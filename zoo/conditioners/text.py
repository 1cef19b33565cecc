"""The conditioner on captions."""

from collections.abc import Iterable
from typing import Annotated

import torch
from torch import Tensor

from zoo.architectures.text import TextEncoder
from zoo.conditioners.base import Asked, Conditioner
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError, ZooError, blaming
from zoo.core.markers import Default, Fraction, Mark
from zoo.core.runtime.progress import note
from zoo.datasets.base import Batch, Split


@register("conditioner", "text", example={"encoder": {"type": "word_encoder", "width": 8, "vocabulary": 50}})
class Text(Conditioner):
    """Captions, through any text encoder.

    Args:
        encoder: Embeds the sentences. It is the network "text_encoder".
        dropout: How often training hides the caption, which guidance needs.
    """

    takes = "text"
    smallest_batch = 2  # an encoder may standardise over the batch

    def __init__(
        self,
        *,
        encoder: Annotated[TextEncoder, Default({"type": "word_encoder"})],
        dropout: Annotated[Fraction, Mark.ADJUSTABLE] = 0.1,
    ) -> None:
        self.encoder, self.width, self.dropout = encoder, encoder.width, dropout
        self.networks = {"text_encoder": encoder}
        self._remarked_on: list[str] = []

    def embed(self, batch: Batch) -> Tensor:
        return torch.as_tensor(self.encoder(self.encoder.read_batch(batch)))

    def sequence(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.encoder.words(batch["caption"]) if self.encoder.gives_words else super().sequence(batch)

    def request(self, asked: Asked, numbers: range) -> Batch:
        given = list(asked) if isinstance(asked, Iterable) and not isinstance(asked, str) else [asked]
        sentences = [each for each in given if isinstance(each, str) and each.strip()]
        if not sentences or len(sentences) < len(given):
            raise ZooError("Give one or more sentences, none of them empty.")
        if sentences != self._remarked_on:  # once, though a command draws them in many batches
            self._remarked_on = sentences
            for remark in self.encoder.remarks(sentences):
                note(remark)
        return {"caption": [sentences[i % len(sentences)] for i in numbers]}

    def prepare(self, split: Split) -> None:
        if not split.captions:
            raise ArgumentError("encoder", "the data has no captions. Try --data captioned_images:PATH.")
        if not all(split.captions):
            raise ArgumentError("encoder", "the data has examples without a caption. Give each at least one.")
        with blaming("encoder"):
            self.encoder.prepare(split)

    def attach(self, split: Split) -> None:
        self.encoder.attach(split)

    def inherit(self, source: Conditioner) -> None:
        if isinstance(source, Text):
            self.encoder.inherit(source.encoder)
