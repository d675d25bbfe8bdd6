"""Options that point to others, such as "Both A and B". A reader sees no letters and no order."""

import re
from string import ascii_lowercase

from nanomrc.question import Question

LETTER = r"\(?\b([a-h])\b\)?"
LETTERS = re.compile(
    rf"(?i)(?:both |either |neither )?(?:options |answers )?{LETTER}(?:, ?{LETTER})*"
    rf",? (?:and|&|or|nor) {LETTER}(?: only| are (?:both )?(?:right|correct|true))?\W*"
)
ALL_ABOVE = re.compile(r"(?i)(?:all|both) (?:of )?(?:the )?(?:above|these)(?: are \w+)?\W*")
ANY_REFERENCE = re.compile(rf"(?i)\b(?:the|of|all|none) above\b|{LETTER},? (?:and|&|n?or) {LETTER}")


def depends_on_order(q: Question) -> bool:
    return any(ANY_REFERENCE.search(option) for option in q.options)


def in_words(option: str, above: list[str]) -> str:
    """`above` holds the options that the file gave before this one."""
    above = [text.rstrip(". ") for text in above]
    if ALL_ABOVE.fullmatch(option) and len(above) > 1:
        return f"{', '.join(above[:-1])} and {above[-1]}"
    if not LETTERS.fullmatch(option):
        return option
    named = dict(zip(ascii_lowercase, above))
    for letter in re.findall(LETTER, option.lower()):
        # Among "A and B", "B and C" and "A and C", the letters are names in the passage.
        if letter not in named or LETTERS.fullmatch(named[letter]):
            return option
    return re.sub(f"(?i){LETTER}", lambda found: named[found[1].lower()], option)


def options_in_words(q: Question) -> list[str]:
    """With the options figs and limes, "Both A and B" becomes "Both figs and limes"."""
    in_file = q.in_file_order(q.options)
    return [in_words(text, in_file[: q.place_in_file(i)]) for i, text in enumerate(q.options)]
