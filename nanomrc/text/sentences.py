"""A text's lines, sentences and words, as a person would count them."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

SENTENCE_END = re.compile(
    r"""(?<=[.!?]) (?<!\bMr\.) (?<!\bMrs\.) (?<!\bMs\.) (?<!\bDr\.) \s
      | (?<=[.!?]["'”)]) \s
      | (?<=[。！？]) (?![。！？”]) | (?<=[。！？]”)  # Chinese leaves no space""",
    re.VERBOSE,
)
STOP = re.compile(r"""(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)[.!?。！？]["'”)]?$""")
PARAGRAPH = re.compile(r"(?m)^(?:[^\S\n]*\S.*\n?)+")  # lines with no empty one between them
LINE = re.compile(r"\S(?:.*\S)?")
ITEM = re.compile(r"(?i)(?:[-*+•]|\(?(?:\d{1,3}|[a-h]|[ivx]+)[.)]|q(?:uestion)? ?[\d.):]+)\s")
TURN = re.compile(r"[A-Z\u3400-\u9fff][\w.'-]{0,15}(?: [A-Z\d][\w.'-]*){0,2}(?::\s|：)")  # Ben: …
NARROWEST_PAGE = 30  # characters. Lines that are shorter than this were not wrapped.

# What a word processor types, and what a keyboard does.
TYPOGRAPHY = str.maketrans("‘’‚‛ʼ′“”„‟«»‐‑‒–—―−⁄", "''''''" + '""""""' + "-------/")
WORD = re.compile(r"[\u3400-\u9fff.!?。！？]|[^\W\u3400-\u9fff]+")  # or a mark that ends a sentence


def goes_on(line: str, following: str, page_width: int) -> bool:
    """Whether a line was broken only because the page had no room for the next word."""
    if STOP.search(line[-8:]) or ITEM.match(following) or TURN.match(following):
        return False
    needed = len(line) + 1 + len(following.split(maxsplit=1)[0])
    if following[0].islower():  # few sentences begin so
        return needed > 0.5 * max(NARROWEST_PAGE, page_width)
    # A line that is nearly full counts, since in print some letters are wider than others.
    return needed > max(NARROWEST_PAGE, 0.8 * page_width)


def lines(text: str) -> Iterator[slice]:
    """Where each line is. Lines that wrapping has broken apart are one."""
    widths = sorted(len(line) for line in LINE.findall(text))
    for paragraph in PARAGRAPH.finditer(text):
        page_width = widths[len(widths) * 9 // 10]  # a few lines may stick out
        typed = list(LINE.finditer(text, paragraph.start(), paragraph.end()))
        start = typed[0].start()
        for line, following in pairwise(typed):
            if not goes_on(line[0], following[0], page_width):
                yield slice(start, line.end())
                start = following.start()
        yield slice(start, typed[-1].end())


def sentences(text: str) -> list[str]:
    found = []
    for line in lines(text):
        unwrapped = " ".join(part.strip() for part in text[line].split("\n"))
        found += [part.strip() for part in SENTENCE_END.split(unwrapped) if part.strip()]
    return found


@lru_cache(64)  # a whole quiz may share one long document
def folded(text: str) -> str:
    """Without its case and spacing."""
    return " ".join(text.casefold().split())


@lru_cache(64)
def plainly(text: str) -> str:
    """Folded, and with plain quotes and dashes: saving a file may change those."""
    return folded(unicodedata.normalize("NFKC", text).translate(TYPOGRAPHY))


def word_count(text: str) -> int:
    return sum(word.isalpha() for word in WORD.findall(text))
