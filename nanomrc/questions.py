"""A question, checked as it is made; and from the rows of any table to questions."""

import ast
import hashlib
import itertools
import math
import random
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from string import ascii_lowercase
from typing import Any

from nanomrc.cli import FileFlags
from nanomrc.errors import InputError, warn

MAX_CHARACTERS = 1_000_000  # in one field
MAX_OPTIONS = 100

SENTENCE_END = re.compile(
    r"""(?<=[.!?]) (?<!\bMr\.) (?<!\bMrs\.) (?<!\bMs\.) (?<!\bDr\.) \s
      | (?<=[.!?]["'”)]) \s
      | (?<=[。！？]) (?![。！？”]) | (?<=[。！？]”)  # Chinese leaves no space
      | \n""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Question:
    id: str | int
    passage: str
    question: str
    options: list[str]
    answer: int | None = None  # an index into the options; None if unlabelled
    evidence: str | None = None  # the part of the passage that settles the answer
    where: str = ""  # the file and row, for error messages
    group: str = ""  # a part of the set that is also scored apart: RACE's "middle" and "high"
    order: tuple[int, ...] = ()  # if the options were shuffled, each one's place in the file

    def __post_init__(self) -> None:
        if not isinstance(self.options, list) or len(self.options) < 2:
            raise InputError(f"{self.where}: the options must be a list of two or more")
        if len(self.options) > MAX_OPTIONS:
            raise InputError(f"{self.where}: has more options than the limit of {MAX_OPTIONS}")
        texts = [("the passage", self.passage), ("the question", self.question)]
        texts += [("an option", option) for option in self.options]
        texts += [("the evidence", self.evidence)] if self.evidence is not None else []
        for name, text in texts:
            if not isinstance(text, str):
                raise InputError(f"{self.where}: {name} must be text in quotes, not {text!r:.40}")
            if len(text) > MAX_CHARACTERS:
                raise InputError(
                    f"{self.where}: {name} is over the limit of {MAX_CHARACTERS:,} characters"
                )
            if not text.isascii() and re.search("[\ud800-\udfff]", text):
                raise InputError(f"{self.where}: {name} holds half of a Unicode surrogate pair")
        if self.answer is not None and (
            type(self.answer) is not int or not 0 <= self.answer < len(self.options)
        ):
            raise InputError(
                f"{self.where}: the answer {self.answer!r:.40} is not an option's text, "
                f"letter or index (0 to {len(self.options) - 1})"
            )

    @cached_property
    def digest(self) -> str:
        """Twelve characters that tell it from other questions, whatever its options' order."""
        texts = [self.passage, self.question, *sorted(self.options, key=folded)]
        return hashlib.sha256("\n".join(map(folded, texts)).encode()).hexdigest()[:12]

    def place_in_file(self, option: int) -> int:
        return self.order[option] if self.order else option

    def in_file_order(self, values: list[Any]) -> list[Any]:
        """Something for each option, put back in the order that the file gave them."""
        return [values[i] for i in sorted(range(len(values)), key=self.place_in_file)]

    def shuffled(self, seed: int) -> "Question":
        """The options in an order that depends only on the seed, the id and the question's text."""
        count = len(self.options)
        order = random.Random(f"{seed} {self.id!a} {self.question}").sample(range(count), count)
        return replace(
            self,
            options=[self.in_file_order(self.options)[place] for place in order],
            answer=None if self.answer is None else order.index(self.place_in_file(self.answer)),
            order=tuple(order),
        )


def passage_numbers(questions: list[Question]) -> list[int]:
    """0, 1, … for the passages. One that goes on from the last, as in bAbI, shares its number."""
    numbers, fresh, last = dict[str, int](), itertools.count(), ""
    for text in (q.passage or q.question for q in questions):
        if text not in numbers:
            numbers[text] = numbers[last] if last and text.startswith(last) else next(fresh)
        last = text
    return [numbers[q.passage or q.question] for q in questions]


def folded(text: str) -> str:
    return " ".join(text.casefold().split())


def typed(item: Any, where: str) -> Question:
    """From a passage, a question and options, in a dict or a tuple. A teacher reads the passage."""
    parts = (
        [item.get(k) for k in ("passage", "question", "options")]
        if isinstance(item, Mapping)
        else item
    )
    if not isinstance(parts, list | tuple) or len(parts) != 3:
        raise InputError(f"{where}: expected a passage, a question and a list of options")
    passage, question, options = parts
    evidence = (item.get("evidence") if isinstance(item, Mapping) else None) or passage
    options = list(options) if isinstance(options, tuple) else options
    return Question(0, passage, question, options, evidence=evidence, where=where)


def sentences(text: str) -> list[str]:
    return [part.strip() for part in SENTENCE_END.split(text) if part.strip()]


# ---- Which column holds what

NAMES = {  # as `plain` gives them. Ours comes first, and wins over the others.
    "passage": "passage context article text paragraph dialogue story document".split(),
    "question": "question questiontext query prompt".split(),
    "options": "options choices choice answers alternatives".split(),
    "answer": "answer label correct correctanswer correctoption key answerkey solution".split(),
    "evidence": ["evidence"],
    "id": ["id"],
}
OPTION = re.compile(r"(?:option|choice|answer)?([a-z]|\d\d?)")
Row = tuple[str, str, dict[str, Any]]  # its place for messages, its default id, and its cells
Names = dict[str, str]  # from each column's plain name to its heading as typed


@cache
def plain(name: str) -> str:
    """One name for Correct answer, correct_answer and CORRECT-ANSWER."""
    return re.sub(r"""(?<=.)_|[-\s.:()*?"']""", "", name.casefold())


def is_known(name: str) -> bool:
    return bool(OPTION.fullmatch(name)) or any(name in names for names in NAMES.values())


def option_columns(names: list[str], where: str) -> dict[str, str]:
    """From a, b, c (or 0, 1, 2, or 1, 2, 3) to the columns so headed. A stray letter is none."""
    longest_first = sorted(names, key=len, reverse=True)  # so that "a" wins over "answera"
    found = {match[1]: name for name in longest_first if (match := OPTION.fullmatch(name))}
    first = next((label for label in "a01" if label in found), "a")
    labels = list(ascii_lowercase) if first == "a" else [*map(str, range(int(first), 100))]
    count = next((i for i, label in enumerate(labels) if label not in found), len(labels))
    if count > 1 and found.keys() & labels[count : count + 3]:
        raise InputError(
            f"{where}: the options' columns skip {labels[count].upper()}; see --columns"
        )
    if count == len(ascii_lowercase) and "aa" in names:
        raise InputError(f"{where}: has more options than the limit of columns A to Z")
    return {label: found[label] for label in labels[:count]} if count > 1 else {}


def find_columns(rows: list[Row], names: Names, file: str) -> tuple[dict[str, str], dict[str, str]]:
    """The column of each role that the file has, and the options' columns."""
    filled = {name for _, _, cells in rows for name, x in cells.items() if x not in (None, "")}
    roles, lettered = {}, option_columns(list(names), file)
    for role, usual in NAMES.items():
        found = [name for name in usual if name in filled] or [n for n in usual if n in names][:1]
        if role == "options" and lettered and role not in found:
            continue
        if len(found) > 1 and found[0] != role:
            raise InputError(
                f"{file}: both {names[found[0]]!r} and {names[found[1]]!r} could be the {role}; "
                f"choose one, as in --columns {role}={found[0]}"
            )
        if found:
            roles[role] = found[0]
    for role in ("passage", "question", *([] if lettered else ["options"])):
        if role not in roles:
            raise InputError(
                f"{file}: unknown format; found no column for the {role} among "
                f"{[*names.values()]!r:.300}. Name yours, as in --columns "
                "passage=story,question=ask,A=left,B=right,answer=gold"
            )
    return roles, lettered


# ---- What the cells mean


def as_list(cell: Any) -> Any:
    """A list may also be {"A": …}, {"text": […]}, or text as JSON, Python or numpy print it."""
    if isinstance(cell, dict):
        in_order = "".join(map(plain, sorted(cell))) == ascii_lowercase[: len(cell)]
        return [cell[key] for key in sorted(cell)] if in_order else cell.get("text")
    quoted = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
    if isinstance(cell, str) and re.fullmatch(rf"\[\s*(?:(?:{quoted})[\s,]*)+\]", cell):
        texts = map(ast.literal_eval, re.findall(quoted, cell))
        return [text.encode("utf-16", "surrogatepass").decode("utf-16") for text in texts]
    return cell


def lettered_options(cells: dict[str, Any], columns: dict[str, str], where: str) -> list[Any]:
    options = [cells.get(name) for name in columns.values()]
    filled = [option not in (None, "") for option in options] + [False]
    count = filled.index(False)
    if any(filled[count:]) or count < 2:
        cause = "a later one is not" if any(filled[count:]) else "a question needs two or more"
        raise InputError(f"{where}: option {list(columns)[count].upper()} is empty, but {cause}")
    return options[:count]


def without_letters(options: list[str]) -> list[str]:
    """["(A) red", "(B) green"] becomes ["red", "green"], if every option has its own letter."""
    pairs = zip(ascii_lowercase, options)
    found = [re.fullmatch(rf"(?is)\s*\(?{c}(?:\)|[.:]\s|、)\s*(\S.*)", x) for c, x in pairs]
    return (
        [match[1] for match in found if match] if sum(map(bool, found)) == len(options) else options
    )


def letter_of(answer: Any) -> int | None:
    """1 for B, b, (B), B. and Option B."""
    match = re.fullmatch(r"(?:option |choice )?\(?([a-z])[).:]?", str(answer).strip().lower())
    return ascii_lowercase.index(match[1]) if match else None


def by_text_or_letter(answer: str, options: list[str], where: str, lettered: bool = False) -> int:
    """`lettered` says that the file's other answers are all letters."""
    answer, letter = answer.strip(), letter_of(answer)
    both = list(enumerate(zip(map(str.strip, options), map(str.strip, without_letters(options)))))
    exact = [i for i, texts in both if answer in texts]
    alike = [i for i, texts in both if answer.casefold() in map(str.casefold, texts)]
    if letter is not None and letter < len(options) and not (exact and len(answer) > 1):
        if (rivals := exact or alike) and letter not in rivals:
            cause = f"{where}: the answer {answer!r} is one option's letter and another's text"
            if exact or not lettered:
                raise InputError(f"{cause}; write the letter as ({answer.upper()})")
            warn(f"{cause}; it is taken as a letter, like the file's other answers")
        return letter
    if exact or len(alike) == 1:
        return (exact or alike)[0]
    raise InputError(f"{where}: the answer {answer!r:.40} is not an option's text or letter")


def number_of(answer: Any) -> int | None:
    """pandas writes 1.0 for 1."""
    return int(float(answer)) if re.fullmatch(r"\s*\d{1,9}(\.0)?\s*", str(answer)) else None


def first_number(numbered: list[tuple[Question, Any]], hint: int | None, proven: set[int]) -> int:
    """Whether these answers count from 0 or 1. `proven` is what the set's other files showed."""
    zero = [q.where for q, answer in numbered if number_of(answer) == 0]
    last = [q.where for q, answer in numbered if number_of(answer) == len(q.options)]
    if bool(zero) != bool(last):
        proven.add(int(bool(last)))
    if last and not zero and hint == 0:  # from 1, then; or one slip in a file that counts from 0
        if len(last) == 1 and len(numbered) < 4:
            return 0
        warn(f"{last[0]}: no answer is 0 and this one is the last option's; taken as from 1")
    if zero or last or len(proven) == 1:  # with both, the row that is too high is refused later
        return 0 if zero else 1 if last else min(proven)
    doubt = f"{numbered[0][0].where}: the answers may count from 0 or from 1, since none is 0"
    if hint is None:
        raise InputError(f"{doubt}; say which with --answers-from 0 or --answers-from 1")
    if hint == 1 or math.prod(1 - 1 / len(q.options) for q, _ in numbered) < 0.3:
        warn(f"{doubt} in {len(numbered):,}; taken as from {hint}. --answers-from settles it")
    return hint


def from_rows(
    rows: list[Row], names: Names, file: str, flags: FileFlags, proven: set[int]
) -> list[Question]:
    roles, lettered = find_columns(rows, names, file)
    drafts: list[tuple[Question, Any]] = []
    for where, default_id, cells in rows:
        row: dict[str, Any] = {role: cells.get(name) for role, name in roles.items()}
        listed = isinstance(as_list(row.get("options")), list) or not lettered
        for role in ("passage", "question", *(["options"] if listed else [])):
            if roles[role] not in cells:
                raise InputError(f"{where}: the field {roles[role]!r} is missing")
        options = as_list(row["options"]) if listed else lettered_options(cells, lettered, where)
        passage, answer = row["passage"], row.get("answer")
        if roles["passage"] == "dialogue" and isinstance(turns := as_list(passage), list):
            passage = " ".join(map(str, turns))
        name = default_id if row.get("id") in (None, "") else row["id"]
        level = race_level(cells.get("exampleid"), file) if roles["passage"] == "article" else ""
        q = Question(
            name, passage, row["question"], options, None, row.get("evidence"), where, level
        )
        hidden = str(answer).strip() == "" or (roles.get("answer"), str(answer)) == ("label", "-1")
        drafts.append((q, None if hidden else answer))

    # Digits in a cell are an option's text if they always can be. Otherwise they count options.
    def is_text(q: Question, answer: Any) -> bool:
        return str(answer).strip() in map(str.strip, without_letters(q.options))

    numbered = [(q, answer) for q, answer in drafts if number_of(answer) is not None]
    if flags.answers_from is None and all(is_text(q, a) for q, a in numbered if isinstance(a, str)):
        numbered = [(q, answer) for q, answer in numbered if not isinstance(answer, str)]
    first = flags.answers_from or 0
    if numbered and flags.answers_from is None:
        typed = any(isinstance(answer, str) for _, answer in numbered)
        hint = (0 if "0" in lettered else 1 if "1" in lettered else None) if typed else 0
        first = first_number(numbered, hint, proven)
    counted = {id(q) for q, _ in numbered}
    words = [(q, a) for q, a in drafts if isinstance(a, str) and id(q) not in counted]
    letters = len(words) > 1 and all(letter_of(answer) is not None for _, answer in words)

    questions, doubtful = [], []
    for q, answer in drafts:
        if id(q) in counted:
            index = (number_of(answer) or 0) - first
            if index not in range(len(q.options)):
                raise InputError(
                    f"{q.where}: the answer {answer!r} is not an option's text, letter or number "
                    f"({first} to {len(q.options) - 1 + first}); see --answers-from"
                )
            if is_text(q, answer) and q.options[index].strip() != str(answer).strip():
                doubtful.append(f"{q.where}: the answer {answer!r} is also another option's text")
            answer = index
        elif roles["passage"] == "dialogue" and answer in q.options:  # DREAM's are always text
            answer = q.options.index(answer)
        elif roles["passage"] == "article" and not lettered and answer in list("ABCD"):  # RACE
            answer = letter_of(answer)
        elif isinstance(answer, str):
            answer = by_text_or_letter(answer, q.options, q.where, letters)
        questions.append(replace(q, answer=answer, options=without_letters(q.options)))
    if doubtful and flags.answers_from is None:
        warn(f"{doubtful[0]} ({len(doubtful):,} such); it is taken as a number, from {first}")
    show_columns(file, names, roles, lettered)
    return questions


def show_columns(file: str, names: Names, roles: dict[str, str], lettered: dict) -> None:
    """Say how the file was understood, unless it has just our own names."""
    used = roles | {label.upper(): name for label, name in lettered.items()}
    unused = [typed for name, typed in names.items() if name not in used.values()]
    if unused or any(role.lower() != plain(names[name]) for role, name in used.items()):
        shown = ", ".join(f"{role}={names[name]}" for role, name in used.items())
        print(f"{file}: columns {shown}" + (f"; not used: {', '.join(unused)}" if unused else ""))
    for name in unused if "answer" not in roles else []:
        if re.search("answer|correct|label|gold|key|right|solution|target|truth", name.lower()):
            warn(f"{file}: is read as unlabelled; for answers, try --columns answer={name}")


def race_level(name: Any, file: str) -> str:
    """From an id like "high12.txt", or else from the path."""
    found = re.match("(middle|high)", str(name)) or re.search(
        r"/(middle|high)(/[^/]*|\.\w+)$", file
    )
    return found[1] if found else ""
