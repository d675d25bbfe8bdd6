"""From a set's name, file, folder or archive to the questions of its splits."""

import re
import sys
from collections.abc import Collection
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path

from nanomrc.errors import InputError
from nanomrc.question import Question
from nanomrc.sets import documents, downloads, folders, toy
from nanomrc.sets.columns import Hints
from nanomrc.sets.folders import ARCHIVES, SPLIT_OF, SPLITS, TABLES
from nanomrc.sets.formats import parse
from nanomrc.terminal import say

SPLIT_IN_NAME = re.compile(r"(?<![a-z])(train|dev|test|val|valid|validation)(ing)?(set)?(?![a-z])")
RECO_FILE = re.compile(r"(?i)(reco|ai_challenger_oqmrc)[._]")


@dataclass(frozen=True)
class Corpus:
    name: str
    source: str
    splits: dict[str, list[Question]]  # a single file is one split, called "all"
    is_subset: bool = False
    left_out: dict[str, int] = field(default_factory=dict)  # trained questions, by split
    official: bool = False  # a public set, in the splits that its publishers made

    @property
    def generated(self) -> bool:
        return self.source in toy.SETS

    def title(self, split: str) -> str:
        return f"{self.name} {split}" + (" (generated)" if self.generated else "")

    def only(self, wanted: Collection[str]) -> "Corpus":
        splits = {split: found for split, found in self.splits.items() if split in wanted}
        return replace(self, splits=splits)


def load(source: str, wanted: Collection[str] = SPLITS, hints: Hints | None = None) -> Corpus:
    """Those splits that a set has. A row that is wrong is there too, with its `problem`."""
    path, hints = Path(source), hints or Hints()
    if source in toy.SETS:
        return Corpus(source, source, toy.generate(source)).only(wanted)
    if source in downloads.PUBLIC and not path.exists():
        path = downloads.fetch(source, lambda folder: load(str(folder)).splits)
        hints = Hints()
    if not path.exists():
        raise InputError(f"{source}: no such file or folder")
    name = path.resolve().name.split(".")[0].lower()

    if path.is_file() and not source.lower().endswith(ARCHIVES):
        folders.check_size(path, path.stat().st_size)
        questions = parse(path.read_bytes(), source, hints, set())
        splits = {"all": marked(questions, has_public_name=bool(RECO_FILE.match(path.name)))}
    else:
        splits = read_splits(path, name, wanted, hints)
    splits = {
        split: documents.give(questions, hints.document, hints.encoding)
        for split, questions in splits.items()
        if questions
    }
    return Corpus(name, source, splits, official=is_official(splits))


def read_splits(
    path: Path, name: str, wanted: Collection[str], hints: Hints
) -> dict[str, list[Question]]:
    files = folders.read_files(path)
    if not files:
        kinds = ", ".join(TABLES)
        raise InputError(f"{path}: unknown format; found no train, dev or test files ({kinds})")
    splits = {}
    settled: set[object] = set()  # how the files so far have written their answers
    for split in wanted:
        chosen = folders.choose(files, split, str(path))
        if chosen:
            questions = []
            for file in chosen:
                questions += parse(files[file], f"{path}/{file}", hints, settled)
            is_reco = bool(RECO_FILE.match(Path(chosen[0]).name))
            splits[split] = marked(questions, has_public_name=is_reco or name in downloads.PUBLIC)
            more = f" and {len(chosen) - 1:,} more files" if len(chosen) > 1 else ""
            say(f"{name} {split} is {chosen[0]}{more}")
    return splits


def marked(questions: list[Question], has_public_name: bool) -> list[Question]:
    """Questions are public by their set's name, in its publishers' layout; or by their content."""
    if has_public_name and all(q.public for q in questions):
        return questions
    public = downloads.published_as(questions) is not None
    return [q if q.public == public else replace(q, public=public) for q in questions]


def is_official(splits: dict[str, list[Question]]) -> bool:
    return "all" not in splits and all(questions[0].public for questions in splits.values())


def load_split(source: str, split: str, hints: Hints) -> tuple[Corpus, str]:
    """A set with just that split, or a whole file; and the name of the split that it has."""
    with redirect_stdout(sys.stderr):  # eval.py's own output may be the predictions
        corpus = load(source, [split], hints)
    if not corpus.splits:
        raise InputError(f"{source}: has no {split} questions")
    return corpus, next(iter(corpus.splits))


def joined(sets: list[Corpus]) -> list[Corpus]:
    """`--data train.csv dev.csv` is one set, and so is quiz_train.csv with quiz_dev.csv."""
    if len(sets) == 1:
        return sets
    split_of, rest_of = {}, {}  # of each file that is named as a split
    for i, corpus in enumerate(sets):
        path = Path(corpus.source)
        match = SPLIT_IN_NAME.search(path.stem.lower())
        if match and "all" in corpus.splits:
            split_of[i] = SPLIT_OF.get(match[1], match[1])
            rest_of[i] = path.parent / path.stem.lower().replace(match[0], "")
    trains = [i for i, split in split_of.items() if split == "train"]

    result = dict(enumerate(sets))
    for i, split in split_of.items():
        if split == "train":
            continue
        owners = [j for j in trains if rest_of[j] == rest_of[i]] or trains
        if len(owners) != 1 or split in result[owners[0]].splits:
            cause = f"is named as a {split} split, but no one training file goes with it"
            raise InputError(f"{sets[i].source}: {cause}; give train.csv and {split}.csv, say")
        [owner] = owners
        splits = {"train": sets[owner].splits["all"]} | result[owner].only(SPLITS).splits
        splits[split] = result.pop(i).splits["all"]
        name = rest_of[owner].resolve().name.strip("_-. ")
        result[owner] = Corpus(name, sets[owner].source, splits, official=is_official(splits))
        say(f"{name} {split} is {sets[i].source}")
    return list(result.values())
