"""From a set's name, folder or archive to the questions that a run trains on and is scored on."""

import math
import os
import random
import re
import sys
import tarfile
import urllib.request
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from http.client import HTTPException
from pathlib import Path

from tqdm import tqdm

from data import Example, Layout
from nanomrc import checks, device, storage, toy
from nanomrc.cli import SPLITS, TABLES, FileFlags, Settings
from nanomrc.errors import InputError
from nanomrc.formats import parse
from nanomrc.questions import Question, folded

MAX_BYTES = 4 * 10**9  # in a file, and in all that is unpacked from an archive
ARCHIVES = (".tar.gz", ".tgz", ".tar", ".zip")
SPLIT_OF = {"validation": "dev", "val": "dev", "valid": "dev"}
# One of a split's many files: train/high/12.txt, validation/middle.jsonl, dev-00000-of-00002.csv
PART = re.compile(
    r"(?:^|/)(train|dev|validation|test)"
    r"(/(?:middle|high)/[^./][^/]*\.txt|(?:/(?:middle|high)|-\d{5}-of-\d{5}[^/]*)\.\w+)$"
)
NAMED = re.compile(
    r"(?!train(?:er_state|ing_args|_results)|test_results)(train|dev|test|val(?:id(?:ation)?)?(?![a-z])|validation)"
)
RECO = re.compile(r"[^.].*[._](trainingset|validationset|test[-_]?[ab])\.json")


@dataclass(frozen=True)
class Corpus:
    name: str
    splits: dict[str, list[Question]]
    generated: bool = False
    is_subset: bool = False

    def title(self, split: str) -> str:
        return f"{self.name} {split}" + (" (generated)" if self.generated else "")


def load(source: str, splits: Iterable[str] = SPLITS, flags: FileFlags | None = None) -> Corpus:
    """Those of `splits` that a set has. A single file is one split, called "all"."""
    path, flags = Path(source), flags or FileFlags()
    if source in toy.SETS:
        made = toy.generate(source)
        return Corpus(source, {s: made[s] for s in splits if s in made}, generated=True)
    if source in PUBLIC and not path.exists():
        path, flags = fetch(source), FileFlags()
    if not path.exists():
        raise InputError(f"{source}: no such file or folder")
    name = path.resolve().name.split(".")[0].lower()
    if path.is_file() and not source.lower().endswith(ARCHIVES):
        check_size(path, path.stat().st_size)
        return Corpus(name, {"all": parse(path.read_bytes(), source, flags)})

    if not (files := read_files(path)):
        kinds = ", ".join(TABLES)
        raise InputError(f"{source}: unknown format; found no train, dev or test files ({kinds})")
    questions, proven = {}, set[int]()
    for split in splits:
        if chosen := choose(files, split, source):
            questions[split] = [
                q for f in chosen for q in parse(files[f], f"{path}/{f}", flags, proven)
            ]
            more = f" and {len(chosen) - 1:,} more files" if len(chosen) > 1 else ""
            print(f"{name} {split} is {chosen[0]}{more}")
    return Corpus(name, {split: found for split, found in questions.items() if found})


def load_split(source: str, split: str, flags: FileFlags) -> tuple[str, list[Question]]:
    """A title and the questions of one split, or of a whole file."""
    with redirect_stdout(sys.stderr):  # eval.py's own output may be the predictions
        corpus = load(source, [split], flags)
    split = "all" if "all" in corpus.splits else split
    if not corpus.splits.get(split):
        raise InputError(f"{source}: has no {'' if split == 'all' else split + ' '}questions")
    return corpus.title(split), corpus.splits[split]


def hold_out(corpus: Corpus, source: str) -> Corpus:
    """Part a single file into train and dev. Dev gets a fifth of the passages, whatever --seed is.

    Questions on one passage stay together, or dev would reward remembering it.
    """
    questions = corpus.splits["all"]
    keys, shared = [folded(q.passage or q.question) for q in questions], "no passage in both"
    if len(set(keys)) == 1:
        keys = [q.digest for q in questions]
        shared = "one passage for both, since there is no other. That flatters dev"
    if len(kinds := sorted(set(keys))) < 2:
        raise InputError(f"{source}: needs two questions or more, to be split into train and dev")
    held = set(random.Random(0).sample(kinds, max(1, round(len(kinds) / 5))))
    train = [q for q, key in zip(questions, keys) if key not in held]
    dev = [q for q, key in zip(questions, keys) if key in held]
    sizes = f"{len(train):,} train and {len(dev):,} dev questions"
    print(f"{source}: one file, so it is split into {sizes}, with {shared}")
    return replace(corpus, splits={"train": train, "dev": dev})


def split_of(file: str) -> str | None:
    name = file.rpartition("/")[2].lower()
    if match := PART.search(file) or (name.endswith(TABLES) and NAMED.match(name)):
        return SPLIT_OF.get(match[1], match[1])
    if match := RECO.fullmatch(name):
        return {"trainingset": "train", "validationset": "dev"}.get(
            match[1], "test" + "b" * ("b" in match[1])
        )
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
    for file in sorted(files):
        part = PART.search(file)
        rivals[file[: part.end(1)] if part else file].append(file)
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


# ---- The public sets are fetched from their publishers, once

TIMEOUT = 30  # seconds without a byte
DREAM = "https://raw.githubusercontent.com/nlpdata/dream/bb64644c209cb6497bb9e13244fbf220c900a740"
PUBLIC = {
    "dream": [f"{DREAM}/data/{split}.json" for split in ("train", "dev", "test")],
    "race": ["http://www.cs.cmu.edu/~glai1/data/race/RACE.tar.gz"],
    "multirc": ["https://cogcomp.seas.upenn.edu/multirc/data/mutlirc-v2.zip"],  # spelt so
}


@device.once
def fetch(name: str) -> Path:
    """The folder that holds the set's files."""
    folder = Path(os.environ.get("NANOMRC_CACHE") or "~/.cache/nanomrc").expanduser() / name
    for url in PUBLIC[name]:
        path = folder / url.rpartition("/")[2]
        try:
            if not path.is_file():
                download(url, path)
        except (OSError, HTTPException) as error:
            raise InputError(
                f"{name}: the download failed ({getattr(error, 'reason', error)}). Fetch "
                f"{' and '.join(PUBLIC[name])} by hand, then put the download in {folder}, "
                "or give its folder to --data"
            ) from error
    return folder


def download(url: str, path: Path) -> None:
    with (
        urllib.request.urlopen(url, timeout=TIMEOUT) as response,
        storage.replacing(path) as partial,
    ):
        size = response.length
        bar = tqdm(desc=path.name, total=size, unit="B", unit_scale=True)
        with bar, partial.open("wb") as file:
            while block := response.read(1 << 16):
                bar.update(file.write(block))
        # Neither of these may reach the cache, where it would spoil every later run.
        if size is not None and partial.stat().st_size < size:
            raise OSError("the connection closed early")
        if partial.read_bytes().lstrip()[:1] in (b"<", b""):
            raise OSError("the server sent a web page, such as a network's sign-in, or nothing")


# ---- What a run takes from its sets


@dataclass(frozen=True)
class Tasks:
    """A run's examples, as one reader sees them. The first set is the target."""

    reads: str  # "passage" or "evidence"
    train: list[list[Example]]  # a list for each set
    scored: dict[str, list[Example]]  # "dev" and "test" of the target; "race/dev" and so on
    cuts: dict[str, dict[str, int]]  # for each split, what did not fit

    @property
    def all_train(self) -> list[Example]:
        return [example for task in self.train for example in task]

    def steps(self, s: Settings) -> int:
        """In one phase of training."""
        in_epoch = sum(math.ceil(len(task) / s.batch_size) for task in self.train)
        return s.steps or math.ceil((s.epochs or 1) * in_epoch)


def load_for_training(s: Settings) -> list[Corpus]:
    """Read every set and check that it can be trained on, before any model is loaded."""
    sets: list[Corpus] = []
    for source in s.data:
        wanted = ("train", "dev") if s.no_test else SPLITS
        corpus = load(source, wanted, s)
        for question in (q for k in ("all", "train", "dev") for q in corpus.splits.get(k, [])):
            if question.answer is None:
                raise InputError(f"{question.where}: has no answer, which training needs")
            if s.mode == "mskdts" and not question.evidence:
                raise InputError(f"{question.where}: has no evidence, which --mode mskdts needs")
        if "all" in corpus.splits:
            corpus = hold_out(corpus, source)
        for split in ("train",) if sets else ("train", "dev"):
            if split not in corpus.splits:
                raise InputError(f"{source}: has no {split} questions")
        # Options that the reader had to shuffle follow --seed. Dev and test keep one order.
        train = [q.shuffled(s.seed) if q.order else q for q in corpus.splits["train"]]
        corpus = replace(corpus, splits=corpus.splits | {"train": train})
        for split, questions in corpus.splits.items():
            checks.crowded_answers(corpus.title(split), questions)
        if s.mode == "mskdts":
            checks.evidence(corpus.title("train"), train)
        if any(other.name == corpus.name for other in sets):
            corpus = replace(corpus, name=f"{corpus.name}-{len(sets) + 1}")
        sets.append(corpus)
    trained = {q.digest for corpus in sets for q in corpus.splits["train"]}
    for corpus in sets:
        for split in corpus.splits.keys() - {"train"}:
            checks.seen(corpus.title(split), corpus.splits[split], trained)
    return sets


def subset(
    questions: list[Question], layout: Layout, limit: int, max_passage: int, prefer: int
) -> list[Question]:
    """Up to `limit` questions, in the file's order. Zero switches each of the three numbers off.

    Passages over `max_passage` tokens are dropped. Those over `prefer` are taken only to make up
    the number, shortest first. The draw ignores --seed, so runs are compared on the same questions.
    """

    def length(i: int) -> int:
        return len(layout.tokenize(questions[i].passage))

    order = random.Random(0).sample(range(len(questions)), len(questions))
    if max_passage:
        order = [i for i in order if length(i) <= max_passage]
    if prefer:
        order.sort(key=lambda i: max(length(i), prefer))
    return [questions[i] for i in sorted(order[: limit or None])]


def select(sets: list[Corpus], layout: Layout, s: Settings) -> list[Corpus]:
    return [select_from(corpus, layout, s, target=corpus is sets[0]) for corpus in sets]


def select_from(corpus: Corpus, layout: Layout, s: Settings, target: bool) -> Corpus:
    """The part of a set that the flags ask for."""
    splits = {}
    for split, questions in corpus.splits.items():
        labelled = [question for question in questions if question.answer is not None]
        limit = s.max_train if split == "train" else s.max_eval
        kept = subset(labelled, layout, limit, s.max_passage or 0, s.prefer_passage)
        note = f"{corpus.title(split)}: {len(kept):,} of {len(questions):,} questions"
        if kept:
            splits[split] = kept
            longest = max(len(layout.tokenize(question.passage)) for question in kept)
            note += f", passages of up to {longest} tokens"
        elif split == "train" or (split == "dev" and target):
            raise InputError(f"{corpus.title(split)}: --max-passage {s.max_passage} leaves nothing")
        if len(labelled) < len(questions):
            note += f"; {len(questions) - len(labelled):,} have no answer"
        print(note)
    return replace(corpus, splits=splits, is_subset=splits != corpus.splits)


def split_key(sets: list[Corpus], corpus: Corpus, split: str) -> str:
    return split if corpus is sets[0] else f"{corpus.name}/{split}"


def lay_out(sets: list[Corpus], layout: Layout, reads: str) -> Tasks:
    train, scored, cuts = [], {}, {}
    for corpus in sets:
        for split, questions in corpus.splits.items():
            if reads == "evidence" and not all(question.evidence for question in questions):
                continue  # a test split without evidence: only the students can be scored on it
            examples = [layout(question, reads) for question in questions]
            key, title = split_key(sets, corpus, split), corpus.title(split)
            cuts[key] = checks.cuts(title, examples, layout, reads)
            if split != "train":
                scored[key] = examples
                continue
            train.append(examples)
            if reads == "passage":
                checks.unknown_tokens(title, examples, layout)
    return Tasks(reads, train, scored, cuts)
