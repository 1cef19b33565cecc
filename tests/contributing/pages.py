"""Finds what a page of the manual tells its reader to type."""

import re
import shlex
import textwrap
from typing import NamedTuple

PIECE = re.compile(
    r"(?:`(?P<file>[\w./-]+\.(?:json|py))`:\s+)?^ *```(?P<language>\w*)\n(?P<block>.*?)^ *```|`(?P<inline>zoo [^`]+)`",
    re.MULTILINE | re.DOTALL,
)
NEEDS = re.compile(r"#.*\bneeds\b")
PLACEHOLDER = re.compile(r"(?<![\w.-])[A-Z]{3,}(?![\w-])|\$\w|\$\{[A-Z]")
LAUNCHER = re.compile(r"^(\w+=\S+ )*((torchrun|python)\b.*? (-m|--no-python) )?(?=zoo )")


class Example(NamedTuple):
    """A command ("sh"), a program ("python") or a spec ("json"). The last two may name a file to save them as."""

    language: str
    text: str
    file: str | None = None


def examples(page):
    for piece in PIECE.finditer(page):
        if piece["inline"]:
            if re.search(r"\b(specs|runs)/", piece["inline"]):
                yield from commands(" ".join(piece["inline"].split()))
            continue
        block = textwrap.dedent(piece["block"]).replace("\\\n", " ")
        if block.startswith("#") and NEEDS.search(block.partition("\n")[0]):
            continue
        lines = [line for line in block.splitlines() if not NEEDS.search(line)]
        if piece["language"] == "sh":
            yield from (command for line in lines for command in commands(line))
        elif piece["language"] in ("python", "json"):
            yield Example(piece["language"], "\n".join(lines), piece["file"])


def commands(line):
    """The `zoo` commands of a line, without any launcher, pipe or redirection."""
    for part in line.split(" && "):
        if launcher := LAUNCHER.match(part.strip()):
            words = shlex.split(re.split(r" [>|] ", part.strip()[launcher.end() :])[0], comments=True)
            if not any(PLACEHOLDER.search(word) for word in words):
                yield Example("sh", shlex.join(words[1:]))
