"""The tokeniser, with a form for images and one for motions."""

from zoo.systems.tokenizer.family import Tokenizer
from zoo.systems.tokenizer.images import ImageTokenizer
from zoo.systems.tokenizer.motions import ClipTokenizer

__all__ = ["ClipTokenizer", "ImageTokenizer", "Tokenizer"]
