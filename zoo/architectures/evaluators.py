"""Evaluators of text-to-motion: the standard one, and one trained on the data at hand."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from filelock import FileLock
from pydantic import PositiveInt
from torch import Tensor

from zoo.architectures.text import tokenize
from zoo.architectures.text_motion_match import TextMotionMatch
from zoo.core.catalogue import register
from zoo.core.errors import ZooError
from zoo.core.markers import interface
from zoo.core.runtime.files import atomic, cache_folder
from zoo.core.runtime.hashing import json_fingerprint, state_fingerprint
from zoo.core.runtime.progress import progress
from zoo.core.runtime.randomness import derive_seed, seeded
from zoo.core.runtime.reading import read_saved, read_tensors
from zoo.datasets.motions import Motions
from zoo.datasets.pickles import unpickle
from zoo.motion.importing import read_array

MAX_WORDS = 20
MARGIN = 10
PAIRS = 32

PARTS_OF_SPEECH = ("VERB", "NOUN", "DET", "ADP", "NUM", "AUX", "PRON", "ADJ", "ADV")
KEY_WORDS = (
    "left right clockwise counterclockwise anticlockwise forward back backward up down straight curve",
    "arm chin foot feet face hand mouth leg waist eye knee shoulder thigh",
    "stair dumbbell chair window floor car ball handrail baseball basketball",
    "walk run swing pick bring kick put squat throw hop dance jump turn stumble stop sit lift lower raise wash stand "
    "kneel stroll rub bend balance flap jog shuffle lean rotate spin spread climb",
    "slowly carefully fast careful slow quickly happy angry sad happily angrily sadly",
)
KEY_TAGS = {word: tag for tag, words in enumerate(KEY_WORDS, len(PARTS_OF_SPEECH)) for word in words.split()}
OTHER = len(PARTS_OF_SPEECH) + len(KEY_WORDS)
SIGNS = ("sos", "eos", "unk")


@interface("architecture")
class Evaluator:
    """Embeds motions and captions in one space. A subclass defines `fetch`, which sets the attributes.

    Attributes:
        label: What the names of its scores show.
        network: The embedding networks.
        mean: What it normalises features by, (W,).
        std: Likewise.
        numbers: The row of `vectors` for each word, the `SIGNS` included.
        vectors: The word vectors.
    """

    label: str
    network: TextMotionMatch
    mean: Tensor
    std: Tensor
    numbers: dict[str, int]
    vectors: Tensor

    def check(self, training: Motions) -> None:
        """Raises a `ZooError` if `fetch` is bound to fail. It takes no time."""

    def fetch(self, training: Motions) -> None:
        raise NotImplementedError

    def tokens(self, caption: str, split: Motions) -> Sequence[str]:
        """A caption as `word/POS` tokens."""
        return [f"{word}/OTHER" for word in tokenize(caption)]

    @property
    def protocol(self) -> dict[str, Any]:
        return {"evaluator": f"{self.label} {state_fingerprint(self.network)[:16]}"}

    def motions(self, features: Sequence[Tensor]) -> Tensor:
        """Embeddings (N, width) of features (frames, W) that are not normalised."""
        device = self.network.motion_encoder.hidden.device
        return self.network.embed_motions([((each - self.mean) / self.std).to(device) for each in features])

    def texts(self, captions: Sequence[str], split: Motions) -> Tensor:
        rows = [["sos/OTHER", *self.tokens(caption, split)[:MAX_WORDS], "eos/OTHER"] for caption in captions]
        read = [torch.tensor([self._read(token) for token in row]) for row in rows]
        device = self.network.text_encoder.hidden.device
        return self.network.embed_texts(
            [self.vectors[r[:, 0]].to(device) for r in read], [r[:, 1].to(device) for r in read]
        )

    def _read(self, token: str) -> tuple[int, int]:
        word, _, part = token.rpartition("/")
        if word not in self.numbers:
            return self.numbers["unk"], OTHER
        return self.numbers[word], KEY_TAGS.get(word, PARTS_OF_SPEECH.index(part) if part in PARTS_OF_SPEECH else OTHER)


@register("architecture", "standard_evaluator", example={"root": "t2m", "glove": "glove"})
class StandardEvaluator(Evaluator):
    """The evaluator of Guo et al. (2022), which every published table uses. It needs the data's `word/POS` tokens.

    Args:
        root: Its folder `t2m` or `kit`, with `text_mot_match/model/finest.tar` and `Comp_v6_KLD*/meta/`.
        glove: The folder with `our_vab_data.npy` and `our_vab_idx.pkl`.
    """

    label = "standard"

    def __init__(self, *, root: Path, glove: Path) -> None:
        self.root, self.glove = root, glove

    def check(self, training: Motions) -> None:
        for path in self._files(training):
            if not path.is_file():
                raise ZooError(f"The standard evaluator needs {path}. It comes with EricGuo5513/text-to-motion.")
        if not training.tagged:
            raise ZooError('The standard evaluator needs captions with word/POS tokens. Use a "trained_evaluator".')

    def fetch(self, training: Motions) -> None:
        self.check(training)
        checkpoint, numbers, *arrays = self._files(training)
        self.vectors, self.mean, self.std = (read_array(path).float() for path in arrays)
        self.numbers, state = unpickle(numbers), read_saved(checkpoint)
        self.network = TextMotionMatch(training.clip(0).shape[1], word_dim=300, width=512).eval()
        try:
            for name, part in self.network.named_children():
                part.load_state_dict(state[name])
        except (KeyError, RuntimeError) as error:
            wanted = training.dataset.skeleton
            raise ZooError(f"{checkpoint} is not the evaluator for {wanted} features: {str(error)[:200]}") from error

    def tokens(self, caption: str, split: Motions) -> Sequence[str]:
        return split.tagged.get(caption) or super().tokens(caption, split)

    def _files(self, training: Motions) -> list[Path]:
        meta = self.root / ("Comp_v6_KLD005" if training.dataset.skeleton == "kit_ml" else "Comp_v6_KLD01") / "meta"
        words = [self.glove / "our_vab_idx.pkl", self.glove / "our_vab_data.npy"]
        return [self.root / "text_mot_match/model/finest.tar", *words, meta / "mean.npy", meta / "std.npy"]


@register("architecture", "trained_evaluator", example={"width": 8, "steps": 2})
class TrainedEvaluator(Evaluator):
    """The same networks, trained on the training split once and cached. Its scores compare with no published ones.

    Words have fixed random vectors. The loss is the squared distance of a matching pair, plus a squared hinge at
    distance 10 for a pair that shares no caption.

    Args:
        width: The length of an embedding.
        steps: Steps of Adam, on 32 clips each.
    """

    label = "trained"

    def __init__(self, *, width: PositiveInt = 64, steps: PositiveInt = 1000) -> None:
        self.width, self.steps = width, steps

    def fetch(self, training: Motions) -> None:
        words = sorted({word for captions in training.captions for caption in captions for word in tokenize(caption)})
        self.numbers = {word: number for number, word in enumerate(dict.fromkeys([*SIGNS, *words]))}
        self.mean, self.std = training.statistics()
        with seeded("evaluator"):
            self.vectors = torch.randn(len(self.numbers), self.width)
            self.network = TextMotionMatch(len(self.mean), self.width, self.width)
        path = (
            cache_folder("evaluators")
            / f"{json_fingerprint([training.fingerprint, self.width, self.steps])}.safetensors"
        )
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                self._fit(training)
                with atomic(path) as draft:
                    safetensors.torch.save_file(self.network.state_dict(), draft)
        self.network.load_state_dict(read_tensors(path))

    @torch.enable_grad()
    def _fit(self, training: Motions) -> None:
        for encoder in (self.network.motion_encoder, self.network.text_encoder):
            encoder.get_parameter("output_net.3.weight").data *= MARGIN / 2  # or it is slow to spread out that far
        optimizer = torch.optim.Adam(self.network.parameters(), 3e-3, fused=True)
        rate = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.steps)
        random = np.random.default_rng(derive_seed("evaluator"))
        with progress("training the evaluator", self.steps) as advance:
            for _ in range(self.steps):
                rows = random.integers(len(training), size=PAIRS)
                captions = training.text_batch(rows, random.integers(1 << 30, size=PAIRS))["caption"]
                motions = self.motions([training.clip(row) for row in rows])
                distances = torch.cdist(self.texts(captions, training), motions)
                apart = torch.tensor([[caption not in training.captions[row] for row in rows] for caption in captions])
                hinge = ((MARGIN - distances).relu().square() * apart).sum() / apart.sum().clamp(min=1)
                (distances.diagonal().square().mean() + hinge).backward()
                optimizer.step()
                optimizer.zero_grad()
                rate.step()
                advance()
