"""A frozen text encoder from transformers."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from pydantic import PositiveInt
from torch import Tensor

from zoo.architectures.base import Pretrained
from zoo.architectures.text import FixedEncoder
from zoo.core.catalogue import register
from zoo.core.errors import ZooError
from zoo.core.files import atomic, cache_folder
from zoo.core.hashing import json_fingerprint, state_fingerprint
from zoo.core.markers import HUB_PREFIX, Source
from zoo.core.progress import progress
from zoo.core.randomness import seeded
from zoo.datasets.base import Split

SENTENCES_PER_PASS = 64


class _Model(NamedTuple):
    tokenizer: Any
    network: Any
    fingerprint: str


@register("architecture", "pretrained_text")
class PretrainedText(FixedEncoder, Pretrained):
    """CLIP's text network, or the mean of a sentence encoder's tokens, at unit length. It needs `speczoo[text]`.

    The model is loaded when first needed, and is not saved with the weights; its hash is, and another is
    refused. The training captions are embedded once, and cached.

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

    def fetch(self) -> None:
        self._model()

    def fingerprint(self) -> str:
        return self._model().fingerprint

    def _model(self) -> _Model:
        loaded = _load(self.model)
        if (width := loaded.network.config.hidden_size) != self.width:
            raise ZooError(f'{self.model} has features of width {width}. Set the text encoder\'s "width" to {width}.')
        if self.trained_with not in (None, loaded.fingerprint):
            raise ZooError(f"{self.model} is not the text model that these weights were trained with.")
        return loaded

    def prepare(self, split: Split) -> None:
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
        return found.to(self.mean.device)

    def words(self, sentences: Sequence[str]) -> tuple[Tensor, Tensor]:
        output, mask = self._run(sentences)
        return output.last_hidden_state.to(self.mean.device), mask.to(self.mean.device)

    def remarks(self, sentences: Sequence[str]) -> list[str]:
        limit, tokenizer = self._limit(), self._model().tokenizer
        too_long = max(map(len, tokenizer(list(sentences), verbose=False)["input_ids"])) > limit
        return [f"The model reads only the first {limit} tokens of a sentence."] * too_long

    def get_extra_state(self) -> dict[str, Any]:
        return {"trained_with": self.trained_with}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.trained_with = state["trained_with"]

    def _embed(self, sentences: Sequence[str]) -> Tensor:
        parts, is_clip = [], "clip" in self._model().network.config.model_type
        with progress("embedding captions", len(sentences)) as advance:
            for start in range(0, len(sentences), SENTENCES_PER_PASS):
                output, mask = self._run(sentences[start : start + SENTENCES_PER_PASS])
                pooled = output.pooler_output if is_clip else (output.last_hidden_state * mask[:, :, None]).sum(1)
                parts.append(torch.nn.functional.normalize(pooled).cpu())
                advance(len(pooled))
        return torch.cat(parts)

    def _run(self, sentences: Sequence[str]) -> tuple[Any, Tensor]:
        (tokenizer, network, _), device = self._model(), self.mean.device
        tokens = tokenizer(
            list(sentences), padding=True, truncation=True, max_length=self._limit(), return_tensors="pt"
        )
        ids, mask = tokens["input_ids"].to(device), tokens["attention_mask"].to(device)
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            return network.to(device)(input_ids=ids, attention_mask=mask), mask.bool()

    def _limit(self) -> int:
        tokenizer, network, _ = self._model()
        return int(min(tokenizer.model_max_length, getattr(network.config, "max_position_embeddings", 512)))


@lru_cache(maxsize=2)
def _load(model: str) -> _Model:
    try:
        import transformers
    except ImportError as error:
        raise ZooError('A pretrained text encoder needs the extra "text": pip install ".[text]"') from error
    name, _, revision = (
        model.removeprefix(HUB_PREFIX).partition("@") if model.startswith(HUB_PREFIX) else (model, "", "")
    )
    if name == model and not Path(model).is_dir():
        raise ZooError(
            f'The text model "{model}" is no folder here. Put it there, or name a hub model "hf:owner/name".'
        )
    options: dict[str, Any] = {"revision": revision or "main", "trust_remote_code": False}
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # or it lists every weight of CLIP's image network as unused
    try:
        config = transformers.AutoConfig.from_pretrained(name, **options)
        loader: Any = transformers.CLIPTextModel if config.model_type.startswith("clip") else transformers.AutoModel
        with seeded("pretrained"):  # a pooler that the checkpoint lacks, and we never use, must not change the hash
            network, report = loader.from_pretrained(name, dtype=torch.float32, output_loading_info=True, **options)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        fix = 'Download it elsewhere, and give its folder as the text encoder\'s "model".'
        raise ZooError(f"The text model {model} could not be loaded: {cause}\n{fix}") from error
    finally:
        transformers.logging.set_verbosity(verbosity)
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ZooError(f"The text model {model} lacks weights, such as {missing[0]}. Choose a whole encoder.")
    return _Model(tokenizer, network.eval(), state_fingerprint(network))
