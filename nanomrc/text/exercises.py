"""A chapter without its exercises. Its own copy of a question matches best, and proves nothing.

Each line gets a letter for its kind, so that the chapter becomes a word, such as "..HQLLLQLLL..".
An exercise is then a pattern in that word. A question with its answer after it, as on a page of
frequently asked questions, is "Q.", which no pattern takes.
"""

import re
from functools import lru_cache

from nanomrc.question import Question
from nanomrc.text.sentences import ITEM, TURN, WORD, lines, plainly, sentences

NUMBER = r"(?:(?:q|question)? ?\(?\d+[.):]\s*)"
LETTER = r"\(?[a-h][.)]"
TITLE = r"(?:(?:chapter|section|unit|lesson|part) )?(?:[\d.]+|[a-z]\b)?[ :.-]*"
TOPIC = r"(?:review|practice|study|discussion|comprehension|thinking|choice|quiz|test|check)"
HEADING = re.compile(
    rf"""{TITLE} (?:\w+[ -]){{0,2}}?
    (?: {TOPIC}\ questions | questions\ for\ {TOPIC} | exercises | exercise\ [\d.]+ | quiz
      | worksheet | homework | multiple[ -]choice | true\ or\ false | self[ -](?:test|check)
      | (?:test|check)\ your(?:self|\ \w+) | answer\ key | (?<!and\ )answers | solutions\ to )
    (?: \ ?[\d.]* | \ (?:to|for|on|the)\ .{{1,40}} | \ ?[:(-].{{0,40}} )""",
    re.VERBOSE,
)
ASKS = re.compile(r"[?？]\s*(?:[(\[].{0,20}[)\]])?$")  # perhaps with "(2 marks)" after it
BLANK = "___"
ORDERS = re.compile(rf"{NUMBER}(?:explain|describe|discuss|compare|identify|define|name)\b")
ROW_OF_OPTIONS = re.compile(r"\(?a[.)] .+ \(?b[.)] ")
WHOLE = re.compile(rf"(?:[?？]|{BLANK}.{{0,60}}?) ?{ROW_OF_OPTIONS.pattern}")
KEY = re.compile(rf"{NUMBER}(?:{LETTER}(?: .*)?|[a-h])|(?:answers|answer key): .*")
ANSWER = re.compile(r"(?:correct )?(?:answer|key)\b.{0,200}|\(?[a-h][.)]?")
SHORT, LONG = 200, 600  # characters: the longest option, and the longest line of an exercise

OPTIONS = "(?:L{2,}|R)A?"
PATTERNS = [
    "W",
    "K",
    # A question with lettered options. Beside it, a numbered line with options is one too.
    f"(?:N{OPTIONS})*Q{OPTIONS}(?:[QN]{OPTIONS})*",
    "Q{2,}|Q(?=H|$)",  # questions that nobody answers
    # What follows a heading, after its instructions. A question may have lines under it.
    "H[s.]{0,2}(?:Q[NLAs.]{1,6}(?=[QH])|[QNLARWK])+",
]


def kind_of(line: str) -> str:
    if len(line) > LONG:
        return "."  # prose
    text = plainly(line).lstrip("#* ")
    if HEADING.fullmatch(text):
        return "H"  # the heading of exercises, or of their answers
    if KEY.fullmatch(text):
        return "K"  # a line of an answer key: "3. (b) the river"
    if WHOLE.search(text):
        return "W"  # a whole exercise, in one line
    is_item = bool(ITEM.match(line))
    is_speech_or_prose = not is_item and (TURN.match(line) or len(sentences(line)) > 2)
    if BLANK in text or ORDERS.match(text) or (ASKS.search(text) and not is_speech_or_prose):
        return "Q"  # a question
    if ANSWER.fullmatch(text):
        return "A"  # "Answer: B"
    if ROW_OF_OPTIONS.match(text):
        return "R"
    if is_item:
        return "L" if re.match(LETTER, text) else "N"  # a lettered item, or any other
    return "s" if len(line) < SHORT else "."  # a short line


def words_of(line: str) -> frozenset[str]:
    marker = ITEM.match(line)
    text = line[marker.end() if marker else 0 :]
    return frozenset(word for word in WORD.findall(plainly(text)) if word.isalnum())


def are_alike(first: frozenset[str], second: frozenset[str]) -> bool:
    """Whether half of their words are shared."""
    return 4 * len(first & second) >= len(first) + len(second) > 0


class Chapter:
    """One text, parsed once for all the questions on it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = list(lines(text))
        self.kinds = "".join(kind_of(text[line]) for line in self.lines)
        self.exercises = matched(PATTERNS, self.kinds)
        self.rest = self.without(self.exercises)
        # The words of each line that was kept, and that may still be a copy of some question.
        self.suspects = {}
        for i, line in enumerate(self.lines):
            has_a_list_below = re.match("[QNs](?:[QNLs]{2}|R)", self.kinds[i : i + 3])
            is_suspect = has_a_list_below or ("?" in text[line] and len(text[line]) < LONG)
            if is_suspect and i not in self.exercises:
                self.suspects[i] = words_of(text[line])

    def copies(self, q: Question) -> frozenset[int]:
        """The lines of a copy of `q` with unlettered options, and of others shaped like it."""
        asked = words_of(q.question)
        options = [words_of(option) for option in q.options]
        kinds = list(self.kinds)
        for i, words in self.suspects.items():
            if are_alike(words, asked):
                following = self.lines[i + 1 : i + 1 + len(options)]
                below = [words_of(self.text[line]) for line in following]
                if all(any(are_alike(option, line) for line in below) for option in options):
                    kinds[i] = "C"  # a copy, with its options below it
            if all(option - asked and option <= words for option in options):
                if "?" in self.text[self.lines[i]] and are_alike(words, asked.union(*options)):
                    kinds[i] = "I"  # a copy, with its options in the same line
        if "C" not in kinds and "I" not in kinds:
            return frozenset()
        body = f"[NLs]{{{len(options)}}}A?"
        pattern = f"(?:[QN]{body})*C[QNLs]{{{len(options)}}}A?(?:[QNC]{body})*"
        return matched([pattern, "I"], "".join(kinds))

    def without(self, dropped: frozenset[int]) -> str:
        """Spaces take their place, so that every other character stays where it was."""
        pieces, end = [], 0
        for line in (self.lines[i] for i in sorted(dropped)):
            pieces += [self.text[end : line.start], re.sub(".", " ", self.text[line])]
            end = line.stop
        return "".join(pieces) + self.text[end:]


def matched(patterns: list[str], kinds: str) -> frozenset[int]:
    """The lines that these patterns take. Prose is never taken, wherever it stands."""
    taken: set[int] = set()
    for pattern in patterns:
        for found in re.finditer(pattern, kinds):
            taken.update(range(*found.span()))
    return frozenset(i for i in taken if kinds[i] != ".")


parsed = lru_cache(16)(Chapter)


def without_exercises(q: Question) -> str:
    """Its passage, less the exercises, worksheets and answer keys that are printed there."""
    chapter = parsed(q.passage)
    copies = chapter.copies(q)
    return chapter.without(chapter.exercises | copies) if copies else chapter.rest
