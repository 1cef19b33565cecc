"""Text models from transformers: loading them, telling them apart, and packing them for an export."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.core.markers import HUB_PREFIX
from zoo.core.runtime.devices import sent
from zoo.core.runtime.hashing import named_fingerprint, state_fingerprint, values_fingerprint
from zoo.core.runtime.hub import as_local
from zoo.core.runtime.randomness import seeded

TOKENIZER_SETTINGS = ("pad_token", "padding_side", "truncation_side", "model_max_length")
CHECKPOINT = "model.safetensors"
UNUSED = "pooler"  # many checkpoints lack it, and it is then random

_in_use = Lock()  # systems share a model, and each call sets its tokeniser's padding and its network's device


class TextModel:
    """A tokeniser and a frozen network.

    Args:
        source: Where it was loaded from, unless from an export.
        fingerprint: A hash of its weights, which no release of transformers changes.
    """

    def __init__(self, tokenizer: Any, network: Any, source: str | None, fingerprint: str) -> None:
        self.tokenizer, self.network, self.source, self.fingerprint = tokenizer, network, source, fingerprint
        self.limit = int(min(tokenizer.model_max_length, getattr(network.config, "max_position_embeddings", 512)))

    def __deepcopy__(self, memo: object) -> "TextModel":
        return self  # it never changes

    def lengths(self, sentences: Sequence[str]) -> list[int]:
        """In tokens, before any are cut."""
        with _in_use:
            return [len(ids) for ids in self.tokenizer(list(sentences), verbose=False)["input_ids"]]

    def run(self, sentences: Sequence[str], device: torch.device) -> tuple[Any, Tensor]:
        """The network's output, and which of its tokens are no padding."""
        with _in_use, torch.no_grad(), torch.autocast(device.type, enabled=False):
            tokens = self.tokenizer(
                list(sentences), padding=True, truncation=True, max_length=self.limit, return_tensors="pt"
            )
            ids, mask = sent(tokens["input_ids"], device), sent(tokens["attention_mask"], device)
            return self.network.to(device)(input_ids=ids, attention_mask=mask), mask.bool()

    def fingerprint_among(self, recorded: Collection[str]) -> str | None:
        """Whichever of some fingerprints is this model's, by today's rule or by that of the first release."""
        return next((each for each in self._fingerprints() if each in recorded), None)

    def pack(self) -> dict[str, Any]:
        if not self.tokenizer.is_fast:
            raise ZooError(f"{self.source} has no tokenizer.json, which an export needs. Share its run folder instead.")
        # As a checkpoint, whose names later releases of transformers still read, unlike those in memory.
        with TemporaryDirectory() as folder, _in_use, _transformers():
            self.network.save_pretrained(folder)
            state = safetensors.torch.load(Path(folder, CHECKPOINT).read_bytes())
        return {
            "config": _public(json.loads(self.network.config.to_json_string(use_diff=False))),
            "tokenizer": self.tokenizer.backend_tokenizer.to_str(),
            "settings": {name: getattr(self.tokenizer, name) for name in TOKENIZER_SETTINGS},
            **{f"network.{name}": value for name, value in state.items()},
        }

    def _fingerprints(self) -> Iterator[str | None]:
        yield self.fingerprint
        yield self._first_fingerprint
        yield self._checkpoint_fingerprint

    @cached_property
    def _first_fingerprint(self) -> str:
        """The first release hashed the names too."""
        return state_fingerprint(self.network)

    @cached_property
    def _checkpoint_fingerprint(self) -> str | None:
        """Once transformers has renamed the weights, their checkpoint may still have the names that were hashed."""
        file = as_local(self.source, CHECKPOINT) / CHECKPOINT if self.source else None
        if file is None or not file.is_file():
            return None
        stored = safetensors.torch.load_file(file)
        return named_fingerprint({name: value.float() for name, value in stored.items() if value.is_floating_point()})


@lru_cache(maxsize=2)
def load_text_model(model: str) -> TextModel:
    """From a folder or "hf:owner/name"."""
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
    weights = (weight for name, weight in network.named_parameters() if UNUSED not in name)
    return TextModel(tokenizer, network, model, values_fingerprint(weights))


def unpack_text_model(packed: dict[str, Any]) -> TextModel:
    """From what `TextModel.pack` gave, and its "fingerprint"."""
    state = {name.removeprefix("network."): value for name, value in packed.items() if isinstance(value, Tensor)}
    settings = {name: packed["settings"][name] for name in TOKENIZER_SETTINGS}
    with _transformers() as transformers:
        from tokenizers import Tokenizer

        rules = Tokenizer.from_str(packed["tokenizer"])
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=rules, **settings)
        config = transformers.AutoConfig.for_model(**_public(packed["config"]))
        network = _network(transformers, config, None, state_dict=state)
    return TextModel(tokenizer, network, None, packed["fingerprint"])


def _network(transformers: Any, config: Any, name: str | None, **options: Any) -> Any:
    if config.model_type.startswith("clip"):
        loader, config = transformers.CLIPTextModel, config.get_text_config()
    else:
        loader = transformers.MODEL_MAPPING.get(type(config), transformers.AutoModel)
    with seeded("pretrained"):  # for the weights that the checkpoint lacks
        network, report = loader.from_pretrained(
            name, config=config, dtype=torch.float32, output_loading_info=True, **options
        )
    if missing := sorted(key for key in report["missing_keys"] if UNUSED not in key):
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
