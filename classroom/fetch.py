"""Fetch all that the lab needs into this folder, so that a copy of it works with no network.

Arguments that this script does not know go to pip: another package, say, or an index.
"""

import argparse
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from nanomrc import files
from nanomrc.errors import InputError, one_line_errors
from nanomrc.pretrained import hub
from nanomrc.sets import downloads, sources

MODELS = {  # the default model, and that of --preset tiny
    "albert/albert-base-v2": ["spiece.model"],
    "cross-encoder/ms-marco-TinyBERT-L2-v2": ["vocab.txt", "tokenizer_config.json"],
}
INSTALL = 'pip install --no-index --find-links wheels -e ".[plot]" pytest'


def fetch_model(model: str, vocabulary: list[str]) -> None:
    """A folder of the model's name is used in place of the download, so no command changes."""
    if not Path(model).is_dir():
        partial = Path(f"{model}.partial")
        for name in ("config.json", *vocabulary, "model.safetensors"):
            files.write_bytes(partial / name, hub.find(model, name).read_bytes())
        partial.rename(model)


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m classroom.fetch", description=__doc__, allow_abbrev=False
    )
    add, about = parser.add_argument, "also this, beside dream and multirc"
    add(
        "--data",
        action="append",
        default=["dream", "multirc"],
        choices=downloads.PUBLIC,
        help=about,
    )
    args, for_pip = parser.parse_known_args(argv)
    if not Path("train.py").is_file():
        raise InputError("run this in the project's folder")
    for model, vocabulary in MODELS.items():
        fetch_model(model, vocabulary)
    for name in args.data:
        if not Path(name).is_dir():  # a folder of a set's name is used in the same way
            shutil.copytree(downloads.fetch(name, lambda f: sources.load(str(f)).splits), name)
    torch = f"torch=={version('torch').partition('+')[0]}"
    wanted = [".[plot]", "pytest", "setuptools>=77", torch, *for_pip]
    if subprocess.run([sys.executable, "-m", "pip", "wheel", "-w", "wheels", *wanted]).returncode:
        raise InputError("pip could not fetch the packages; its reason is above")
    print("\nCopy this folder to each laptop, and there run:")
    print(INSTALL)


if __name__ == "__main__":
    main()
