"""Text encoders that need no download."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Self

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError, ZooError
from zoo.core.markers import Mark, interface
from zoo.core.runtime.devices import sent
from zoo.core.runtime.progress import note
from zoo.datasets.base import Batch, Split

PADDING, UNKNOWN, RESERVED = 0, 1, 2
# Thai, Chinese and Japanese put no spaces between words, so each of their characters counts as one.
UNSPACED = "\u0e01-\u0e4e\u3040-\u30ff\u3400-\u9fff"
MARKS = "".join(mark for mark in map(chr, range(0x300, 0x2000)) if unicodedata.category(mark).startswith("M"))
WORD = re.compile(rf"[{UNSPACED}]|(?:(?![{UNSPACED}])(?:[^\W_]|[{MARKS}]))+")


@interface("architecture")
class TextEncoder(nn.Module):
    """Turns sentences into embeddings (N, width), in two steps: `read`, which learns nothing, then `forward`.

    Attributes:
        width: The length of an embedding.
        blank: What `read` gives for one sentence, in shape and type.
    """

    width: int
    blank: Tensor

    def read(self, sentences: Sequence[str]) -> Tensor:
        """Tokens or fixed embeddings, with a row for each sentence."""
        raise NotImplementedError

    def read_batch(self, batch: Batch) -> Tensor:
        return self.read(batch["caption"])

    def words(self, sentences: Sequence[str]) -> tuple[Tensor, Tensor]:
        """A feature for each token, (N, L, width), and which of them are not padding, (N, L)."""
        raise NotImplementedError

    @property
    def gives_words(self) -> bool:
        return type(self).words is not TextEncoder.words

    def remarks(self, sentences: Sequence[str]) -> list[str]:
        """What a user should know about how these sentences will be read."""
        return self.cuts(sentences)

    def cuts(self, sentences: Sequence[str]) -> list[str]:
        """A remark on the sentences that are too long to be read whole, if there are any."""
        return []

    def prepare(self, split: Split) -> None:
        """Learns what it needs from the training captions, before the first step, and says if some will be cut."""
        for remark in self.cuts([caption for captions in split.captions for caption in captions]):
            note(remark)

    def attach(self, split: Split) -> None:
        """Readies caches for the training captions, whenever training starts or resumes."""

    def inherit(self, source: Self) -> None:
        """Takes over a trained encoder for fine-tuning, after `prepare`."""
        self.load_state_dict(source.state_dict())


@register("architecture", "word_encoder", example={"width": 8, "vocabulary": 50})
class WordEncoder(TextEncoder):
    """Word embeddings, mixed with their neighbours', averaged and standardised. It trains with the system.

    Its vocabulary comes from the training captions, and is saved with the weights.

    Args:
        width: The length of an embedding.
        vocabulary: How many words there is room for. The commonest are kept.
        max_words: How many words of a sentence it reads, or as many as the longest training caption has, if more.
        cut: Keep to `max_words` even if that cuts training captions. A note says how many.
    """

    def __init__(
        self,
        *,
        width: Annotated[int, Field(ge=2)] = 128,
        vocabulary: PositiveInt = 5000,
        max_words: PositiveInt = 32,
        cut: Annotated[bool, Mark.ADDED, Mark.ADJUSTABLE] = False,
    ) -> None:
        super().__init__()
        self.width, self.max_words, self.blank = width, max_words, torch.zeros(max_words, dtype=torch.int64)
        self.embedding = nn.Embedding(vocabulary + RESERVED, width, padding_idx=PADDING)
        nn.init.zeros_(self.embedding.weight[UNKNOWN])  # training may never meet one
        self.context = nn.Conv1d(width, width, 3, padding=1)
        self.standardize = nn.BatchNorm1d(width, affine=False)  # or the words that all captions share dominate
        self.numbers: dict[str, int] = {}
        self.cut = cut

    def prepare(self, split: Split) -> None:
        counts, longest = Counter[str](), 0
        for words in (tokenize(caption) for captions in split.captions for caption in captions):
            counts.update(words)
            longest = max(longest, len(words))
        if longest > self.max_words and not self.cut:
            note(f'The encoder reads all {longest} words of the longest caption. To keep to max_words, set "cut".')
            self.max_words = longest
        super().prepare(split)
        room = self.embedding.num_embeddings - RESERVED
        if len(counts) > room:
            note(f"The captions have {len(counts):,} different words. The vocabulary keeps the commonest {room:,}.")
        commonest = sorted(counts, key=lambda word: (-counts[word], word))
        self.set_extra_state({"words": commonest[:room], "max_words": self.max_words})

    def inherit(self, source: Self) -> None:
        """The source's words keep their rows, and new ones take the rows that it left free."""
        words, room = list(source.numbers | self.numbers), self.embedding.num_embeddings - RESERVED
        if len(words) > room:
            note(f"The checkpoint's vocabulary has no room for the rarest {len(words) - room:,} of the new words.")
        reach = self.max_words if self.cut else max(self.max_words, source.max_words)
        super().inherit(source)
        self.set_extra_state({"words": words[:room], "max_words": reach})

    def read(self, sentences: Sequence[str]) -> Tensor:
        return self._padded([self._numbers_of(sentence) for sentence in sentences], self.max_words)

    def remarks(self, sentences: Sequence[str]) -> list[str]:
        remarks = super().remarks(sentences)
        if unknown := sorted({word for sentence in sentences for word in tokenize(sentence)} - self.numbers.keys()):
            remarks.append(f"The model has never seen these words, and ignores them: {', '.join(unknown)}")
        return remarks

    def cuts(self, sentences: Sequence[str]) -> list[str]:
        lengths = [len(tokenize(sentence)) for sentence in sentences]
        remedy = f"To read every word, train with the text encoder's max_words={max(lengths, default=0)}."
        return cut_remarks(lengths, self.max_words, "words", remedy)

    def words(self, sentences: Sequence[str]) -> tuple[Tensor, Tensor]:
        rows = [self._numbers_of(sentence) for sentence in sentences]
        return self._features(self._padded(rows, max(1, *map(len, rows))))

    def forward(self, tokens: Tensor) -> Tensor:
        features, known = self._features(tokens)
        total = (features * known[:, :, None]).sum(1) / known.sum(1, keepdim=True).clamp(min=1)
        return torch.as_tensor(self.standardize(total))

    def get_extra_state(self) -> dict[str, Any]:
        raised = {"max_words": self.max_words} if self.max_words > len(self.blank) else {}
        return {"words": list(self.numbers)} | raised  # fingerprints of stored weights include this state

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.numbers = {word: number for number, word in enumerate(state["words"], start=RESERVED)}
        self.max_words = state.get("max_words", len(self.blank))

    def _numbers_of(self, sentence: str) -> list[int]:
        return [self.numbers.get(word, UNKNOWN) for word in tokenize(sentence)[: self.max_words]]

    def _padded(self, rows: list[list[int]], length: int) -> Tensor:
        padded = [row + [PADDING] * (length - len(row)) for row in rows]
        return sent(torch.tensor(padded), self.embedding.weight.device)

    def _features(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        known = tokens >= RESERVED
        embedded = self.embedding(tokens) * known[:, :, None]
        return embedded + F.gelu(self.context(embedded.mT)).mT, known


class FixedEncoder(TextEncoder):
    """Embeddings that come from elsewhere, centred and scaled by the training captions' statistics.

    Raw ones differ little from one another, and condition a generator far more slowly.
    """

    def __init__(self, width: int, standardize: bool) -> None:
        super().__init__()
        self.width, self.standardize, self.blank = width, standardize, torch.zeros(width)
        self.mean, self.scale = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(()))

    def fit(self, embeddings: Tensor) -> None:
        if self.standardize:
            self.mean.copy_(embeddings.mean(0))
            spread = embeddings.var(0, correction=0).mean().sqrt()
            self.scale.fill_(spread if spread > 1e-3 * embeddings.abs().mean() else 1)  # captions may all be alike

    def forward(self, embeddings: Tensor) -> Tensor:
        return (embeddings - self.mean) / self.scale


@register("architecture", "precomputed_text")
class PrecomputedText(FixedEncoder):
    """The embeddings that come with the data, such as CUB's char-CNN-RNN pickles. It cannot read new sentences.

    Args:
        width: The length of an embedding.
        standardize: Centre and scale the embeddings. StackGAN does not.
    """

    def __init__(self, *, width: PositiveInt = 1024, standardize: bool = False) -> None:
        super().__init__(width, standardize)

    def prepare(self, split: Split) -> None:
        if split.embeddings is None:
            raise ArgumentError("type", 'the data has no embeddings. For cub, set "embeddings": true.')
        if (width := split.embeddings.shape[-1]) != self.width:
            raise ArgumentError("width", f"the data's embeddings have {width} values. Set this to {width}.")
        self.fit(torch.from_numpy(split.embeddings).flatten(0, 1))

    def read_batch(self, batch: Batch) -> Tensor:
        if "embedding" not in batch:
            raise ZooError('This model needs data with precomputed embeddings. For cub, set "embeddings": true.')
        return torch.as_tensor(batch["embedding"], device=self.mean.device)

    def remarks(self, sentences: Sequence[str]) -> list[str]:
        self.read(sentences)  # which refuses them, before they are taken for a batch of the data
        return []

    def read(self, sentences: Sequence[str]) -> Tensor:
        raise ZooError(
            "This model cannot draw a new sentence: it was trained on precomputed embeddings, and the network that "
            "made them is no part of it. Sample without text, or train with a pretrained_text or word_encoder."
        )


def cut_remarks(lengths: Sequence[int], limit: int, unit: str, remedy: str) -> list[str]:
    """Says how many sentences of these lengths are over an encoder's limit, if any are."""
    cut = sum(length > limit for length in lengths)
    if not cut:
        return []
    count = f"That cuts {cut:,} of {len(lengths):,}, and the longest has {max(lengths):,}."
    return [f"The model reads only the first {limit} {unit} of a sentence. {count} {remedy}"]


def tokenize(sentence: str) -> list[str]:
    return WORD.findall(unicodedata.normalize("NFKC", sentence).casefold())
