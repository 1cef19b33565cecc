"""A frozen text encoder from transformers."""

from collections.abc import Collection, Sequence
from typing import Any

import safetensors.torch
import torch
from pydantic import PositiveInt
from torch import Tensor

from zoo.architectures.pretrained import Pretrained
from zoo.architectures.text import FixedEncoder, cut_remarks
from zoo.architectures.text_models import TextModel, load_text_model, unpack_text_model
from zoo.core.catalogue import register
from zoo.core.errors import ZooError
from zoo.core.markers import Source
from zoo.core.runtime.devices import sent
from zoo.core.runtime.files import atomic, cache_folder
from zoo.core.runtime.hashing import json_fingerprint
from zoo.core.runtime.progress import progress
from zoo.datasets.base import Split

SENTENCES_PER_PASS = 64
TYPICAL_TOKENS = 16


@register("architecture", "pretrained_text")
class PretrainedText(FixedEncoder, Pretrained):
    """CLIP's text network, or the mean of a sentence encoder's tokens, at unit length. It needs `speczoo[text]`.

    The model is loaded when first needed. A run saves only its hash, and refuses another; an export holds all
    of it. The training captions are embedded once, and cached.

    Args:
        model: "hf:owner/name", or a folder.
        width: The width of its features.
        standardize: Centre and scale the embeddings.
    """

    def __init__(
        self,
        *,
        model: Source = "hf:sentence-transformers/all-MiniLM-L6-v2",
        width: PositiveInt = 384,
        standardize: bool = True,
    ) -> None:
        super().__init__(width, standardize)
        self.model = model
        self.trained_with: str | None = None
        self._rows: dict[str, int] = {}
        self._table = torch.empty(0, width, device="cpu")

    def load_pretrained(self) -> None:
        self._loaded = load_text_model(self.model)
        if (width := self._loaded.network.config.hidden_size) != self.width:
            raise ZooError(f'{self.model} has features of width {width}. Set the text encoder\'s "width" to {width}.')

    def fingerprint(self) -> str:
        model = self._model()
        return self.trained_with or model.fingerprint

    def recall(self, recorded: Collection[str]) -> None:
        if recorded:
            self.trained_with = self._model().fingerprint_among(recorded) or self.trained_with

    def pack(self) -> dict[str, Any]:
        return self._model().pack() | {"fingerprint": self.fingerprint()}

    def unpack(self, packed: dict[str, Any]) -> None:
        self._loaded, self.fetched = unpack_text_model(packed), True

    def _model(self) -> TextModel:
        self.fetch()
        if self.trained_with and not self._loaded.fingerprint_among([self.trained_with]):
            raise ZooError(f"{self.model} is not the text model that these weights were trained with.")
        return self._loaded

    def prepare(self, split: Split) -> None:
        super().prepare(split)
        self.attach(split)
        self.fit(self._table)
        self.trained_with = self.fingerprint()

    def attach(self, split: Split) -> None:
        sentences = sorted({caption for captions in split.captions for caption in captions}, key=lambda s: (len(s), s))
        path = cache_folder("embeddings") / f"{json_fingerprint([self.fingerprint(), sentences])}.safetensors"
        if not path.exists():
            with atomic(path) as draft:
                safetensors.torch.save_file({"table": self._embed(sentences)}, draft)
        self._rows = {sentence: row for row, sentence in enumerate(sentences)}
        self._table = safetensors.torch.load_file(path)["table"]

    def read(self, sentences: Sequence[str]) -> Tensor:
        if self.mean.is_meta:
            return self.blank.expand(len(sentences), -1)
        cached = all(sentence in self._rows for sentence in sentences)
        found = self._table[[self._rows[sentence] for sentence in sentences]] if cached else self._embed(sentences)
        return sent(found, self.mean.device)

    def words(self, sentences: Sequence[str]) -> tuple[Tensor, Tensor]:
        if self.mean.is_meta:
            features = self.blank.expand(len(sentences), TYPICAL_TOKENS, -1)
            return features, features.new_ones(features.shape[:2], dtype=torch.bool)
        output, mask = self._model().run(sentences, self.mean.device)
        return sent(output.last_hidden_state, self.mean.device), sent(mask, self.mean.device)

    def cuts(self, sentences: Sequence[str]) -> list[str]:
        model = self._model()
        remedy = "Shorten them, or train with a system.text_encoder.model that reads more."
        return cut_remarks(model.lengths(sentences), model.limit, "tokens", remedy)

    def get_extra_state(self) -> dict[str, Any]:
        return {"trained_with": self.trained_with}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.trained_with = state["trained_with"]

    def _embed(self, sentences: Sequence[str]) -> Tensor:
        model, parts = self._model(), []
        is_clip = "clip" in model.network.config.model_type
        with progress("embedding captions", len(sentences)) as advance:
            for start in range(0, len(sentences), SENTENCES_PER_PASS):
                output, mask = model.run(sentences[start : start + SENTENCES_PER_PASS], self.mean.device)
                pooled = output.pooler_output if is_clip else (output.last_hidden_state * mask[:, :, None]).sum(1)
                parts.append(torch.nn.functional.normalize(pooled).cpu())
                advance(len(pooled))
        return torch.cat(parts)
