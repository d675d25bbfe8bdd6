"""A model's files, from the Hugging Face hub or from a folder in the hub's layout."""

import logging
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from nanomrc.errors import InputError
from nanomrc.files import read_json

logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # or it prints every retry


class Absent(InputError):
    """The model has none of the files that were asked for."""


def download(model: str, name: str) -> Path | None:
    """None only if the hub says that there is no such file. Any other failure is an error."""
    try:
        return Path(hf_hub_download(model, name))
    except Exception as error:  # the hub's and its HTTP client's errors share no other base
        first = error.__cause__ if isinstance(error, FileNotFoundError) else error
        status = getattr(getattr(first, "response", None), "status_code", None)
        if status == 404 and "Repository" not in type(error).__name__:
            return None
        remedy = "check the name and the network, or give a folder"
        if status in (401, 403, 404):
            remedy = "check the name, and if it is private or gated, run hf auth login"
        cause = f"cannot be downloaded from huggingface.co ({status or type(error).__name__})"
        raise InputError(f"{model}: not a folder, and {cause}; {remedy}") from error


def find(model: str | Path, *names: str, beside: tuple[str, ...] = ()) -> Path:
    """The local path of the first of `names` that the model has.

    What is in the cache is used with no word to the hub, which may be out of reach. So the
    optional files, `beside`, are downloaded first: once the file is there, they are too.
    """
    wanted = " or ".join(names)
    if Path(model).is_dir():
        for name in names:
            if Path(model, name).is_file():
                return Path(model, name)
        raise Absent(f"{model}: has no {wanted}")
    try:
        cached = [try_to_load_from_cache(str(model), name) for name in names]
    except ValueError as error:  # it is no name that a model could have
        raise InputError(f"{model}: no such folder") from error
    for path in cached:
        if isinstance(path, str):
            return Path(path)
    for name in beside:
        download(str(model), name)
    for name in names:
        downloaded = download(str(model), name)
        if downloaded:
            return downloaded
    raise Absent(f"{model}: not a folder, and cannot be downloaded: the hub has no {wanted} for it")


def config_of(model: str | Path) -> dict[str, Any]:
    return read_json(find(model, "config.json"))


def read_config(model: str | Path, kind: type) -> dict[str, Any]:
    """The values of config.json that the dataclass `kind` has fields for."""
    found = config_of(model)
    # The oldest files do not name their family. Of the two, only ALBERT has an embedding_size.
    family = found.setdefault("model_type", "albert" if "embedding_size" in found else "bert")
    if family not in ("albert", "bert"):
        kinds = "ALBERT and BERT, such as albert/albert-base-v2 or google-bert/bert-base-uncased"
        raise InputError(f"{model}: is a {family} model; we load {kinds}")
    if family == "bert":
        found["embedding_size"] = found.get("hidden_size")
    for field in fields(kind):
        if field.default is MISSING and found.get(field.name) is None:
            raise InputError(f"{model}: config.json lacks {field.name}")
    return {field.name: found[field.name] for field in fields(kind) if field.name in found}
