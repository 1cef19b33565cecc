"""A frozen text encoder from transformers."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from pydantic import PositiveInt
from torch import Tensor

from zoo.architectures.pretrained import Pretrained
from zoo.architectures.text import FixedEncoder
from zoo.core.catalogue import register
from zoo.core.errors import ZooError
from zoo.core.markers import HUB_PREFIX, Source
from zoo.core.runtime.devices import sent
from zoo.core.runtime.files import atomic, cache_folder
from zoo.core.runtime.hashing import json_fingerprint, state_fingerprint
from zoo.core.runtime.progress import progress
from zoo.core.runtime.randomness import seeded
from zoo.datasets.base import Split

SENTENCES_PER_PASS = 64
TYPICAL_TOKENS = 16
TOKENIZER_SETTINGS = ("pad_token", "padding_side", "truncation_side", "model_max_length")


class _Model(NamedTuple):
    tokenizer: Any
    network: Any
    fingerprint: str

    def __deepcopy__(self, memo: object) -> "_Model":
        return self  # it never changes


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
        self._loaded = _load(self.model)
        if (width := self._loaded.network.config.hidden_size) != self.width:
            raise ZooError(f'{self.model} has features of width {width}. Set the text encoder\'s "width" to {width}.')

    def fingerprint(self) -> str:
        return self._model().fingerprint

    def pack(self) -> dict[str, Any]:
        tokenizer, network, fingerprint = self._model()
        if not tokenizer.is_fast:
            raise ZooError(f"{self.model} has no tokenizer.json, which an export needs. Share its run folder instead.")
        return {
            "config": _public(json.loads(network.config.to_json_string(use_diff=False))),
            "tokenizer": tokenizer.backend_tokenizer.to_str(),
            "settings": {name: getattr(tokenizer, name) for name in TOKENIZER_SETTINGS},
            "fingerprint": fingerprint,
            **{f"network.{name}": value for name, value in network.state_dict().items()},
        }

    def unpack(self, packed: dict[str, Any]) -> None:
        state = {name.removeprefix("network."): value for name, value in packed.items() if isinstance(value, Tensor)}
        settings = {name: packed["settings"][name] for name in TOKENIZER_SETTINGS}
        with _transformers() as transformers:
            from tokenizers import Tokenizer

            rules = Tokenizer.from_str(packed["tokenizer"])
            tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=rules, **settings)
            config = transformers.AutoConfig.for_model(**_public(packed["config"]))
            network = _network(transformers, config, None, state_dict=state)
        self._loaded, self.fetched = _Model(tokenizer, network, packed["fingerprint"]), True

    def _model(self) -> _Model:
        self.fetch()
        if self.trained_with not in (None, self._loaded.fingerprint):
            raise ZooError(f"{self.model} is not the text model that these weights were trained with.")
        return self._loaded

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
        return sent(found, self.mean.device)

    def words(self, sentences: Sequence[str]) -> tuple[Tensor, Tensor]:
        if self.mean.is_meta:
            features = self.blank.expand(len(sentences), TYPICAL_TOKENS, -1)
            return features, features.new_ones(features.shape[:2], dtype=torch.bool)
        output, mask = self._run(sentences)
        return sent(output.last_hidden_state, self.mean.device), sent(mask, self.mean.device)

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
        ids, mask = sent(tokens["input_ids"], device), sent(tokens["attention_mask"], device)
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            return network.to(device)(input_ids=ids, attention_mask=mask), mask.bool()

    def _limit(self) -> int:
        tokenizer, network, _ = self._model()
        return int(min(tokenizer.model_max_length, getattr(network.config, "max_position_embeddings", 512)))


@lru_cache(maxsize=2)
def _load(model: str) -> _Model:
    on_hub = model.startswith(HUB_PREFIX)
    name, _, revision = model.removeprefix(HUB_PREFIX).partition("@") if on_hub else (model, "", "")
    if not on_hub and not Path(model).is_dir():
        advice = 'Put it there, or name a hub model "hf:owner/name".'
        raise ZooError(f'The text model "{model}" is no folder here. {advice}')
    options: dict[str, Any] = {"revision": revision or "main", "trust_remote_code": False}
    with _transformers() as transformers:
        try:
            network = _network(transformers, transformers.AutoConfig.from_pretrained(name, **options), name, **options)
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            fix = 'Download it elsewhere, and give its folder as the text encoder\'s "model".'
            raise ZooError(f"The text model {model} could not be loaded: {cause}\n{fix}") from error
    return _Model(tokenizer, network, state_fingerprint(network))


def _network(transformers: Any, config: Any, name: str | None, **options: Any) -> Any:
    if config.model_type.startswith("clip"):
        loader, config = transformers.CLIPTextModel, config.get_text_config()
    else:
        loader = transformers.MODEL_MAPPING.get(type(config), transformers.AutoModel)
    with seeded("pretrained"):  # a pooler that the checkpoint lacks, and we never use, must not change the hash
        network, report = loader.from_pretrained(
            name, config=config, dtype=torch.float32, output_loading_info=True, **options
        )
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ZooError(f"the text model lacks weights, such as {missing[0]}, so it is no whole encoder.")
    return network.eval()


def _public(config: dict[str, Any]) -> dict[str, Any]:
    """Without its private keys, which hold local paths and can name code to download."""
    return {key: value for key, value in config.items() if not key.startswith("_") and "implementation" not in key}


@contextmanager
def _transformers() -> Iterator[Any]:
    """The library, hushed, or it lists every weight of CLIP's image network as unused."""
    try:
        import transformers
    except ImportError as error:
        raise ZooError('A pretrained text encoder needs the extra "text": pip install ".[text]"') from error
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield transformers
    finally:
        transformers.logging.set_verbosity(verbosity)
