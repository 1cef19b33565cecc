"""The networks that embed captions and motions in one space, for scoring (Guo et al., CVPR 2022).

Attribute names follow the published checkpoint, so that it loads strictly.
"""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

SLOPE = 0.2
CONTACTS = 4
FRAMES_PER_STEP = 4
PUBLISHED_FRAMES = 196
TAGS = 15


class MovementEncoder(nn.Module):
    """Maps normalised features (N, F, W) to one vector for every four frames. It ignores the foot contacts."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        halve = [nn.Conv1d(inputs, width, 4, 2, 1) for inputs in (features - CONTACTS, width)]
        # The checkpoint counts a dropout after each convolution.
        self.main = nn.Sequential(*(layer for conv in halve for layer in (conv, nn.Identity(), nn.LeakyReLU(SLOPE))))
        self.out_net = nn.Linear(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return torch.as_tensor(self.out_net(self.main(features[..., :-CONTACTS].mT).mT))


class SequenceEncoder(nn.Module):
    """Maps padded sequences to one vector each, from the final states of a bidirectional GRU."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.input_emb, self.hidden = nn.Linear(inputs, width), nn.Parameter(torch.randn(2, 1, width))
        self.gru = nn.GRU(width, width, batch_first=True, bidirectional=True)
        self.output_net = nn.Sequential(
            nn.Linear(2 * width, width), nn.LayerNorm(width), nn.LeakyReLU(SLOPE), nn.Linear(width, outputs)
        )

    def forward(self, sequences: Tensor, lengths: list[int]) -> Tensor:
        packed = pack_padded_sequence(self.input_emb(sequences), lengths, batch_first=True, enforce_sorted=False)
        _, final = self.gru(packed, self.hidden.repeat(1, len(lengths), 1))
        return torch.as_tensor(self.output_net(torch.cat(list(final), 1)))


class TextMotionMatch(nn.Module):
    """Embeds motions and captions so that those which belong together lie close.

    Args:
        features: W.
        word_dim: The length of a word vector.
        width: The length of an embedding, and the width of the networks. The motions' GRU has twice that.
    """

    def __init__(self, features: int, word_dim: int, width: int) -> None:
        super().__init__()
        self.movement_encoder = MovementEncoder(features, width)
        self.motion_encoder = SequenceEncoder(width, 2 * width, width)
        self.text_encoder = SequenceEncoder(word_dim, width, width)
        self.text_encoder.pos_emb = nn.Linear(TAGS, word_dim)

    def embed_motions(self, clips: list[Tensor]) -> Tensor:
        """From normalised features (frames, W). Zeros always follow a clip, unless it has 196 frames, as published."""
        padded = pad_sequence(clips, batch_first=True)
        padded = nn.functional.pad(padded, (0, 0, 0, 0 if padded.shape[1] == PUBLISHED_FRAMES else FRAMES_PER_STEP))
        steps = [max(len(clip) // FRAMES_PER_STEP, 1) for clip in clips]
        return torch.as_tensor(self.motion_encoder(self.movement_encoder(padded), steps))

    def embed_texts(self, words: list[Tensor], tags: list[Tensor]) -> Tensor:
        """From each caption's word vectors (M, word_dim) and tag numbers (M,)."""
        vectors = pad_sequence(words, batch_first=True)
        one_hot = nn.functional.one_hot(pad_sequence(tags, batch_first=True), TAGS).to(vectors)
        tagged = vectors + self.text_encoder.get_submodule("pos_emb")(one_hot)
        return torch.as_tensor(self.text_encoder(tagged, [len(each) for each in words]))
