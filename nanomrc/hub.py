"""A model's config and weights, from the Hugging Face hub or from a folder in the hub's layout."""

import logging
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from torch import Tensor

from nanomrc.errors import InputError
from nanomrc.storage import read_json, read_tensors

logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # or it prints every retry


def look_for(model: str | Path, filename: str) -> Path | None:
    """The file's local path, or None if the model has no such file, or it is out of reach."""
    if Path(model).is_dir():
        return Path(model, filename) if Path(model, filename).is_file() else None
    try:
        return Path(hf_hub_download(str(model), filename))
    except EntryNotFoundError:  # offline, or behind a mirror, the two cannot be told apart
        return None
    except Exception as error:  # the hub's and its HTTP client's errors share no other base
        raise no_download(model, type(error).__name__) from error


def find(model: str | Path, *filenames: str) -> Path:
    """The local path of the first of `filenames` that the model has."""
    for filename in filenames:
        if path := look_for(model, filename):
            return path
    if Path(model).is_dir():
        raise InputError(f"{model}: has no {' or '.join(filenames)}")
    raise no_download(model, f"got no {' or '.join(filenames)}")


def no_download(model: str | Path, cause: str) -> InputError:
    return InputError(
        f"{model}: not a folder, and cannot be downloaded from huggingface.co ({cause}); "
        "check the name and the network, or give a folder"
    )


def read_config(model: str | Path, kind: type) -> dict[str, Any]:
    """The values of config.json that the dataclass `kind` has fields for."""
    found = read_json(find(model, "config.json"))
    # The oldest files do not name their family. Of the two, only ALBERT has an embedding_size.
    family = found.setdefault("model_type", "albert" if "embedding_size" in found else "bert")
    if family not in ("albert", "bert"):
        raise InputError(f"{model}: is a {family} model, not ALBERT or BERT, the two that work")
    if family == "bert":
        found["embedding_size"] = found.get("hidden_size")
    for field in fields(kind):
        if field.default is MISSING and found.get(field.name) is None:
            raise InputError(f"{model}: config.json lacks {field.name}")
    return {field.name: found[field.name] for field in fields(kind) if field.name in found}


def find_weights(model: str | Path) -> list[Path]:
    """One file, or the shards that an index names."""
    names = ["model.safetensors", "pytorch_model.bin"]
    path = find(model, *names, *(f"{name}.index.json" for name in names))
    if path.name in names:
        return [path]
    shards = set(read_json(path).get("weight_map", {}).values())
    return [find(model, Path(shard).name) for shard in sorted(shards)]


def read_weights(model: str | Path) -> dict[str, Tensor]:
    return {name: t for path in find_weights(model) for name, t in read_tensors(path).items()}


def read_encoder(model: str | Path, kind: str) -> dict[str, Tensor]:
    """The encoder's tensors, without the heads of pre-training, and named as files are today."""
    found = read_weights(model)
    prefix = f"{kind}." if any(name.startswith(f"{kind}.") for name in found) else ""
    return {
        name.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias"): tensor
        for name, tensor in found.items()
        if name.startswith(prefix) and not name.endswith(".position_ids")  # just 0, 1, 2, …
    }


def copy_weights(found: dict[str, Tensor], ours: dict[str, Tensor], source: str | Path) -> None:
    """Fill each of our tensors from the one of its name. None may be missing, or left over."""
    for name, tensor in ours.items():
        if name not in found:
            raise InputError(f"{source}: the tensor {name} is missing")
        if found[name].shape != tensor.shape:
            shapes = f"{list(found[name].shape)}, not {list(tensor.shape)}"
            raise InputError(f"{source}: the tensor {name} has shape {shapes}")
        tensor.copy_(found[name])
    if unknown := found.keys() - ours.keys():
        raise InputError(f"{source}: unknown encoder tensor {min(unknown)}")
