"""Fetch all that the lab needs into this folder, so that a copy of it works with no network.

Arguments that this script does not know go to pip: another package, say, or an index.
"""

import argparse
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from nanomrc import datasets, hub, storage
from nanomrc.errors import InputError, one_line_errors

MODEL = "albert/albert-base-v2"


def fetch_model() -> None:
    """A folder of the model's name is used in place of the download, so no command changes."""
    if not Path(MODEL).is_dir():
        partial = Path(f"{MODEL}.partial")
        for name in ("config.json", "spiece.model", "model.safetensors"):
            storage.write_bytes(partial / name, hub.find(MODEL, name).read_bytes())
        partial.rename(MODEL)


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m classroom.fetch", description=__doc__, allow_abbrev=False
    )
    parser.add_argument(
        "--data", action="append", default=[], choices=datasets.PUBLIC, help="also this, into data/"
    )
    args, for_pip = parser.parse_known_args(argv)
    if not Path("train.py").is_file():
        raise InputError("run this in the project's folder")
    fetch_model()
    for name in args.data:
        shutil.copytree(datasets.fetch(name), Path("data", name), dirs_exist_ok=True)
    wanted = [".[plot]", "pytest", f"torch=={version('torch').partition('+')[0]}", *for_pip]
    if subprocess.run([sys.executable, "-m", "pip", "wheel", "-w", "wheels", *wanted]).returncode:
        raise InputError("pip could not fetch the packages; its reason is above")
    print("\nCopy this folder to each laptop, and there run:")
    print('pip install --no-index --find-links wheels "nanomrc[plot]" pytest')


if __name__ == "__main__":
    main()
