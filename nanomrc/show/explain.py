"""The words and the picture of --explain."""

import re
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from torch import Tensor

from nanomrc import files
from nanomrc.errors import InputError

HOW_TO_DRAW = 'Pictures need matplotlib: in the project\'s folder, run pip install -e ".[plot]"'
# Text has the same tokens when it is cut into these: words, and single Chinese characters.
PIECE = re.compile(r"[\u3400-\u9fff]|[^\s\u3400-\u9fff]+")


def can_draw() -> bool:
    return find_spec("matplotlib") is not None


def part_read(text: str, stretch: range, tokenize: Callable[[str], list[int]]) -> str:
    """Say where a stretch of tokens lies in the text, and give its words."""
    count, start, end = 0, 0, len(text)
    for piece in PIECE.finditer(text):
        start = piece.start() if count <= stretch.start else start
        if (count := count + len(tokenize(piece[0]))) >= stretch.stop:
            end = piece.end()
            break
    line = text.count("\n", 0, start) + 1
    where = f"characters {start + 1:,} to {end:,} of {len(text):,}, from line {line:,}"
    print(f"\nThe passage is too long to read whole. The part that was read is {where}.")
    return text[start:end]


def show_falls(falls: list[tuple[str, float]]) -> None:
    print("\nWithout each sentence, the answer's probability changes by (in points):")
    for sentence, fall in falls:
        print(f"{-100 * fall:+z7.1f}  {'#' * round(10 * fall):<10}  {sentence}")


def check_destination(path: Path) -> None:
    if path.exists() and (content := path.read_bytes()):
        if b"DUMA's attention for the option" not in content:
            raise InputError(f"{path}: exists and is not our picture; choose another --picture")


def draw(path: Path, option: str, passage: list[str], query: list[str], maps: list[Tensor]) -> None:
    if not can_draw():
        print(f"\nThe co-attention is not drawn. {HOW_TO_DRAW}")
    elif passage and query:
        from nanomrc.show import plots

        files.write_bytes(path, plots.co_attention(option, passage, query, maps))
        print(f"\nThe co-attention is drawn in {path}; open it in a browser.")
