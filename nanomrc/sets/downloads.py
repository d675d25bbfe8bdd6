"""The public sets are fetched from their publishers once, and checked before they are cached."""

import hashlib
import io
import json
import os
import shutil
import tempfile
import urllib.request
from collections.abc import Callable
from contextlib import redirect_stdout
from http.client import HTTPException
from pathlib import Path

from tqdm import tqdm

from nanomrc import parallel
from nanomrc.errors import InputError
from nanomrc.question import Question

Splits = dict[str, list[Question]]

TIMEOUT = 30  # seconds without a byte
DREAM = "https://raw.githubusercontent.com/nlpdata/dream/bb64644c209cb6497bb9e13244fbf220c900a740"
PUBLIC = {
    "dream": [f"{DREAM}/data/{split}.json" for split in ("train", "dev", "test")],
    "race": ["https://www.cs.cmu.edu/~glai1/data/race/RACE.tar.gz"],
    "multirc": ["https://cogcomp.seas.upenn.edu/multirc/data/mutlirc-v2.zip"],  # spelt so
}
PUBLISHED = {  # each split's number of questions, and their digest
    "dream": {
        "train": (6_116, "f1e2d528a84a592239577b83eb386701"),
        "dev": (2_040, "3fd2f2bbe53070242627ae451f29a75f"),
        "test": (2_041, "23f017276ade600dcdb92724f3b1f9d4"),
    },
    "race": {
        "train": (87_866, "1811a6c708379602eb0c0d9016fa4b6f"),
        "dev": (4_887, "39c20175529dd3d382e474785c9de640"),
        "test": (4_934, "9f3ce23a639caf7e535a877f47c503de"),
    },
    "multirc": {
        "train": (4_255, "ee6400ce4facd1c3d77043d7554bde1f"),
        "dev": (776, "f8da20fc7c45a4f22f606c24bf626004"),
    },
}


def digest(questions: list[Question]) -> str:
    """Of the questions and not the bytes, so that it holds however they are packed."""
    rows = [json.dumps([q.passage, q.question, q.options, q.answer, q.evidence]) for q in questions]
    return hashlib.sha256("\n".join(sorted(rows)).encode()).hexdigest()[:32]


def published_as(questions: list[Question]) -> tuple[str, str] | None:
    """The public set and its split, if these are exactly its questions."""
    for name, splits in PUBLISHED.items():
        for split, (size, expected) in splits.items():
            if len(questions) == size and digest(questions) == expected:
                return name, split
    return None


@parallel.once
def fetch(name: str, read: Callable[[Path], Splits]) -> Path:
    """The folder that holds the set's files. `read` gives the questions in a folder."""
    folder = Path(os.environ.get("NANOMRC_CACHE") or "~/.cache/nanomrc").expanduser() / name
    urls = {url.rpartition("/")[2]: url for url in PUBLIC[name]}
    if all((folder / file).is_file() for file in urls):
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            for file, url in urls.items():
                if (folder / file).is_file():
                    shutil.copy(folder / file, scratch)
                else:
                    download(url, Path(scratch, file))
            with redirect_stdout(io.StringIO()):
                splits = read(Path(scratch))
            found = {split: (len(qs), digest(qs)) for split, qs in splits.items()}
            if found != PUBLISHED[name]:
                raise OSError("its questions are not the published ones")
            for file in urls:
                Path(scratch, file).replace(folder / file)
    except (OSError, HTTPException, InputError) as error:
        raise InputError(
            f"{name}: the download failed ({getattr(error, 'reason', error)}). Fetch "
            f"{' and '.join(PUBLIC[name])} by hand, then put the download in {folder}, "
            "or give its folder to --data"
        ) from error
    return folder


def download(url: str, path: Path) -> None:
    with urllib.request.urlopen(url, timeout=TIMEOUT) as response, path.open("wb") as file:
        with tqdm.wrapattr(file, "write", response.length, desc=path.name) as counted:
            shutil.copyfileobj(response, counted)
