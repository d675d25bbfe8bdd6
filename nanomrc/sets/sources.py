"""From a set's name, folder or archive to the questions of its splits."""

import re
import sys
import tarfile
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path

from nanomrc.errors import InputError, warn
from nanomrc.files import decode
from nanomrc.question import MAX_CHARACTERS, Question
from nanomrc.sets import downloads, toy
from nanomrc.sets.columns import Hints
from nanomrc.sets.formats import parse

SPLITS = ("train", "dev", "test", "testb")
TABLES = (".jsonl", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
MAX_BYTES = 4 * 10**9  # in a file, and in all that is unpacked from an archive
ARCHIVES = (".tar.gz", ".tgz", ".tar", ".zip")
SPLIT_OF = {"validation": "dev", "val": "dev", "valid": "dev"}
SPLIT_OF |= {"trainingset": "train", "validationset": "dev"}  # ReCO's
# One of a split's many files: train/high/12.txt, validation/middle.jsonl, dev-00000-of-00002.csv
PART = re.compile(
    r"(?:^|/)(train|dev|validation|test)"
    r"(/(?:middle|high)/[^./][^/]*\.txt|(?:/(?:middle|high)|-\d{5}-of-\d{5}[^/]*)\.\w+)$"
)
LEVEL = re.compile(r"(?<![^/])(middle|high)/(?=(train|dev|val|test)[^/]*$)")
NAMED = re.compile(
    r"(?!train(?:er_state|ing_args|_results)|test_results)(train|dev|test|val(?:id(?:ation)?)?(?![a-z])|validation)"
)
RECO = re.compile(r"[^.].*[._](trainingset|validationset|test[-_]?[ab])\.json")


@dataclass(frozen=True)
class Corpus:
    name: str
    source: str
    splits: dict[str, list[Question]]  # a single file is one split, called "all"
    official: bool = False  # a public set, in the splits that its publishers made
    is_subset: bool = False
    left_out: dict[str, int] = field(default_factory=dict)  # trained questions, by split

    @property
    def generated(self) -> bool:
        return self.source in toy.SETS

    def title(self, split: str) -> str:
        return f"{self.name} {split}" + (" (generated)" if self.generated else "")


def load(source: str, splits: Iterable[str] = SPLITS, hints: Hints | None = None) -> Corpus:
    """Those of `splits` that a set has."""
    path, hints = Path(source), hints or Hints()
    if source in toy.SETS:
        return Corpus(
            source, source, {s: q for s, q in toy.generate(source).items() if s in splits}
        )
    if source in downloads.PUBLIC and not path.exists():
        path, hints = downloads.fetch(source, lambda folder: load(str(folder)).splits), Hints()
    if not path.exists():
        raise InputError(f"{source}: no such file or folder")
    name, settled = path.resolve().name.split(".")[0].lower(), set[object]()
    questions = {}
    if path.is_file() and not source.lower().endswith(ARCHIVES):
        check_size(path, path.stat().st_size)
        questions["all"] = parse(path.read_bytes(), source, hints, settled)
    elif not (files := read_files(path)):
        kinds = ", ".join(TABLES)
        raise InputError(f"{source}: unknown format; found no train, dev or test files ({kinds})")
    for split in [] if questions else splits:
        if chosen := choose(files, split, source):
            parts = (parse(files[file], f"{path}/{file}", hints, settled) for file in chosen)
            questions[split] = [question for part in parts for question in part]
            more = f" and {len(chosen) - 1:,} more files" if len(chosen) > 1 else ""
            print(f"{name} {split} is {chosen[0]}{more}")
    questions = {split: with_document(found, hints) for split, found in questions.items() if found}
    official = "all" not in questions and all(found[0].public for found in questions.values())
    return Corpus(name, source, questions, official)


def load_split(source: str, split: str, hints: Hints) -> tuple[Corpus, str]:
    """A set with just that split, or a whole file; and the name of the split that it has."""
    with redirect_stdout(sys.stderr):  # eval.py's own output may be the predictions
        corpus = load(source, [split], hints)
    if not corpus.splits:
        raise InputError(f"{source}: has no {split} questions")
    return corpus, next(iter(corpus.splits))


def with_document(questions: list[Question], hints: Hints) -> list[Question]:
    """--document is the passage of each question that has none."""
    if hints.document is None:
        return questions
    if (path := Path(hints.document)).suffix.lower() in (".pdf", ".doc", ".docx", ".rtf", ".odt"):
        raise InputError(f"{path}: --document takes plain text or Markdown; save it as .txt")
    too_long = path.stat().st_size > 4 * MAX_CHARACTERS  # no character takes more bytes
    text = "" if too_long else decode(path.read_bytes(), str(path), hints.encoding)
    if too_long or len(text) > MAX_CHARACTERS:
        raise InputError(f"{path}: is over the limit of {MAX_CHARACTERS:,} characters")
    if all(q.passage.strip() for q in questions):
        warn("--document does nothing where every question has a passage of its own")
    return [q if q.passage.strip() else replace(q, passage=text) for q in questions]


def split_of(file: str) -> str | None:
    name = file.rpartition("/")[2].lower()
    if match := PART.search(file) or (name.endswith(TABLES) and NAMED.match(name)):
        return SPLIT_OF.get(match[1], match[1])
    if match := RECO.fullmatch(name):
        return SPLIT_OF.get(match[1], "test" + "b" * ("b" in match[1]))
    return None


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path}: holds more than the limit of {MAX_BYTES / 1e9:g} GB")


def read_files(path: Path) -> dict[str, bytes]:
    """The content of each file, under a folder or in an archive, whose name gives a split."""
    if not path.is_dir():
        try:
            return unzip(path) if path.suffix.lower() == ".zip" else untar(path)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # each kind of compression, or a password, has its own
            cause = f"cannot be read as an archive ({error})"
            raise InputError(f"{path}: {cause}; unpack it first, if it is whole") from error
    files = {}
    for file in path.rglob("*"):
        if split_of(name := file.relative_to(path).as_posix()):
            check_size(file, file.stat().st_size)
            files[name] = file.read_bytes()
    archives = [file for file in path.iterdir() if file.name.lower().endswith(ARCHIVES)]
    if not files and len(archives) == 1:  # downloaded, and never unpacked
        packed = read_files(archives[0])
        return {f"{archives[0].name}/{name}": content for name, content in packed.items()}
    return files


def unzip(path: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if split_of(member.filename)]
        check_size(path, sum(member.file_size for member in members))
        return {member.filename: archive.read(member.filename) for member in members}


def untar(path: Path) -> dict[str, bytes]:
    files, size = {}, 0
    with tarfile.open(path) as archive:
        for member in archive:
            check_size(path, size := size + member.size)
            if member.isfile() and split_of(member.name) and (file := archive.extractfile(member)):
                files[member.name] = file.read()
    return files


def choose(files: Iterable[str], split: str, source: str) -> list[str]:
    """A split's file, or its parts. dev.csv beats both old/dev.jsonl and dev-old.jsonl."""
    rivals = defaultdict(list)  # by the name that a file has, or that parts have in common
    has_all = any(re.search("(^|/)all/[^/]*$", file) for file in files)
    for file in sorted(files):
        if not (has_all and LEVEL.search(file)):  # RACE on the hub: all/ repeats the other two
            part = PART.search(name := LEVEL.sub("all/", file))
            rivals[name[: part.end(1)] if part else name].append(file)
    top = min(name.count("/") for name in rivals)
    ranks = {
        name: (name.count("/"), Path(name).stem.lower() not in (split, *SPLIT_OF))
        for name in rivals
        if split_of(rivals[name][0]) == split
    }
    ranks = {
        name: (depth, loose) for name, (depth, loose) in ranks.items() if depth == top or not loose
    }
    best = tuple(map(min, zip(*ranks.values())))
    chosen = [name for name in ranks if ranks[name] == best] or sorted(ranks, key=ranks.__getitem__)
    if len(chosen) > 1:
        raise InputError(
            f"{source}: both {chosen[0]} and {chosen[1]} could be the {split} split; move one away"
        )
    return rivals[chosen[0]] if chosen else []
