"""The words and the picture of --explain."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path

import numpy as np
from torch import Tensor

from nanomrc import files
from nanomrc.errors import InputError
from nanomrc.terminal import say
from nanomrc.text.index import Index, grams
from nanomrc.text.sentences import sentences

Tokenize = Callable[[str], list[int]]

HOW_TO_DRAW = 'Pictures need matplotlib: in the project\'s folder, run pip install -e ".[plot]"'
# Text has the same tokens when it is cut into these: words, and single Chinese characters.
PIECE = re.compile(r"[\u3400-\u9fff]|[^\s\u3400-\u9fff]+")


def can_draw() -> bool:
    return find_spec("matplotlib") is not None


@lru_cache(4)  # a whole quiz may share one document
def pieces_of(text: str, tokenize: Tokenize) -> tuple[list[re.Match], list[int]]:
    """Its pieces, and how many tokens there are up to the end of each."""
    pieces = list(PIECE.finditer(text))
    size = cache(lambda piece: len(tokenize(piece)))
    return pieces, list(accumulate(size(piece[0]) for piece in pieces))


def characters_of(window: range | None, text: str, tokenize: Tokenize) -> slice:
    """Where a window of tokens lies in the text. With no window, all of it was read."""
    if window is None:
        return slice(0, len(text))
    pieces, ends = pieces_of(text, tokenize)
    first = min(bisect_right(ends, window.start), len(pieces) - 1)
    last = min(bisect_left(ends, window.stop), len(pieces) - 1)
    return slice(pieces[first].start(), pieces[last].end())


def supporting_sentence(text: str, read: slice, asked: list[str], tokenize: Tokenize) -> str:
    """Of the sentences that were read, that which shares most with the question and its answer."""
    parts = sentences(text[read])
    if not parts:
        return ""
    index = Index(map(tokenize, parts))
    shared = np.sum([index.overlap(grams(tokenize(words))) for words in asked], axis=0)
    best = parts[shared.argmax()]
    around = text[max(0, read.start - 1000) : read.stop + 1000]  # a window may cut a sentence
    return next((whole for whole in sentences(around) if best in whole), best)


def show_part(text: str, read: slice) -> None:
    line = text.count("\n", 0, read.start) + 1
    where = f"characters {read.start + 1:,} to {read.stop:,} of {len(text):,}, from line {line:,}"
    say(f"\nThe passage is too long to read whole. The part that was read is {where}.")


def show_falls(falls: list[tuple[str, float]]) -> None:
    say("\nWithout each sentence, the answer's probability changes by (in points):")
    for sentence, fall in falls:
        say(f"{-100 * fall:+z7.1f}  {'#' * round(10 * fall):<10}  {sentence}")


def check_destination(path: Path) -> None:
    content = path.read_bytes() if path.exists() else b""
    if content and b"DUMA's attention for the option" not in content:
        raise InputError(f"{path}: exists and is not our picture; choose another --picture")


def draw(path: Path, option: str, passage: list[str], query: list[str], maps: list[Tensor]) -> None:
    if not can_draw():
        say(f"\nThe co-attention is not drawn. {HOW_TO_DRAW}")
    elif passage and query:
        from nanomrc.show import plots

        files.write_bytes(path, plots.co_attention(option, passage, query, maps))
        say(f"\nThe co-attention is drawn in {path}; open it in a browser.")
