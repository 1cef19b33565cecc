"""Users' text in Markdown."""

import re


def escaped(text: str) -> str:
    """Escapes what could be markup. Underscores inside a word cannot, nor can brackets that make no link."""
    return re.sub(r"[\\`*<>|&$~]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[]|^[\[#]", r"\\\g<0>", text)
