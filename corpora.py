"""Find a data set's train, dev and test files, in a folder or an archive, and read them."""

import random
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import downloads
import toy
from errors import InputError
from formats import parse
from questions import Question

MAX_BYTES = 4 * 10**9  # in a file, and in all that is unpacked from an archive
SPLITS = ("train", "dev", "test", "testb")
ARCHIVES = (".tar.gz", ".tgz", ".tar", ".zip")
NOT_TEXT = (".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".arrow")
RACE_FILE = re.compile(r"(?:^|/)(train|dev|test)/(?:middle|high)/[^./][^/]*\.txt$")
USUAL_FILE = re.compile(r"(?:^|/)(train|dev|test)[^/]*\.jsonl?$", re.IGNORECASE)
OTHER_FILES = {
    "train": r"train\.[ct]sv|[^.].*[._]trainingset\.json",
    "dev": r"(dev|validation)\.[ct]sv|validation.*\.jsonl?|[^.].*[._]validationset\.json",
    "test": r"test\.[ct]sv|[^.].*[._]test[-_]?a\.json",
    "testb": r"[^.].*[._]test[-_]?b\.json",
}


@dataclass(frozen=True)
class Corpus:
    name: str
    splits: dict[str, list[Question]]
    generated: bool = False

    def title(self, split: str) -> str:
        return f"{self.name} {split}" + (" (generated)" if self.generated else "")


def load(source: str, splits: Iterable[str] = SPLITS, encoding: str = "utf-8") -> Corpus:
    """Those of `splits` that a set has. A single file is one split, called "all"."""
    path = Path(source)
    if source in toy.SETS:
        made = toy.generate(source)
        return Corpus(source, {s: made[s] for s in splits if s in made}, generated=True)
    if source in downloads.SETS and not path.exists():
        path, encoding = downloads.fetch(source), "utf-8"
    if not path.exists():
        raise InputError(f"{source}: no such file or folder")
    name = path.resolve().name.split(".")[0].lower()
    if path.suffix.lower() in NOT_TEXT and path.is_file():
        raise InputError(f"{source}: unknown format; save it as CSV (UTF-8) or JSON Lines")
    if path.is_file() and not source.lower().endswith(ARCHIVES):
        check_size(path, path.stat().st_size)
        return Corpus(name, {"all": parse(path.read_bytes(), source, encoding)})

    files = read_files(path)
    if not files:
        raise InputError(
            f"{source}: unknown format; found no train, dev or test files in it "
            "(.jsonl, .json, .csv or .tsv)"
        )
    questions: dict[str, list[Question]] = {}
    for split in splits:
        for file in choose(files, split, source):
            questions.setdefault(split, []).extend(parse(files[file], f"{path}/{file}", encoding))
    return Corpus(name, {split: found for split, found in questions.items() if found})


def load_split(source: str, split: str, encoding: str) -> tuple[str, list[Question]]:
    """A title and the questions of one split, or of a whole file."""
    corpus = load(source, [split], encoding)
    split = "all" if "all" in corpus.splits else split
    if not corpus.splits.get(split):
        raise InputError(f"{source}: has no {'' if split == 'all' else split + ' '}questions")
    return corpus.title(split), corpus.splits[split]


def hold_out(corpus: Corpus, source: str) -> Corpus:
    """Part a single file into train and dev. Dev gets a fifth of the passages, whatever --seed is.

    Questions on one passage stay together, or dev would reward remembering it.
    """
    questions = corpus.splits["all"]
    keys = [" ".join((q.passage or q.question).casefold().split()) for q in questions]
    passages = sorted(set(keys))
    if len(passages) < 2:
        raise InputError(f"{source}: needs two passages or more, to be split into train and dev")
    held = set(random.Random(0).sample(passages, max(1, round(len(passages) / 5))))
    train = [q for q, key in zip(questions, keys) if key not in held]
    dev = [q for q, key in zip(questions, keys) if key in held]
    print(
        f"{source}: one file, so it is split into {len(train):,} train and {len(dev):,} dev "
        "questions, with no passage in both"
    )
    return replace(corpus, splits={"train": train, "dev": dev})


def split_of(file: str) -> str | None:
    if match := RACE_FILE.search(file) or USUAL_FILE.search(file):
        return match[1].lower()
    name = file.rpartition("/")[2].lower()
    return next((split for split, names in OTHER_FILES.items() if re.fullmatch(names, name)), None)


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path}: holds more than the limit of {MAX_BYTES / 1e9:g} GB")


def read_files(path: Path) -> dict[str, bytes]:
    """The content of each file, under a folder or in an archive, whose name gives a split."""
    if not path.is_dir():
        try:
            return unzip(path) if path.suffix.lower() == ".zip" else untar(path)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
            raise InputError(f"{path}: cannot be read as an archive ({error})") from error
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
        if any(member.flag_bits & 1 for member in members):
            raise InputError(f"{path}: needs a password; unpack it first")
        return {member.filename: archive.read(member) for member in members}


def untar(path: Path) -> dict[str, bytes]:
    files, size = {}, 0
    with tarfile.open(path) as archive:
        for member in archive:
            check_size(path, size := size + member.size)
            if member.isfile() and split_of(member.name) and (file := archive.extractfile(member)):
                files[member.name] = file.read()
    return files


def choose(files: Iterable[str], split: str, source: str) -> list[str]:
    """A split's files: RACE has one for each passage, other sets exactly one."""

    def distance(file: str) -> tuple[bool, int, bool]:
        """dev.jsonl beats dev.csv, old/dev.jsonl and dev-old.jsonl."""
        usual = RACE_FILE.search(file) or USUAL_FILE.search(file)
        return not usual, file.count("/"), Path(file).stem.lower() != split

    candidates = sorted(file for file in files if split_of(file) == split)
    nearest = min(map(distance, candidates), default=None)
    chosen = [file for file in candidates if distance(file) == nearest]
    if len(chosen) > 1 and not all(RACE_FILE.search(file) for file in chosen):
        raise InputError(f"{source}: both {chosen[0]} and {chosen[1]} could be the {split} split")
    return chosen
