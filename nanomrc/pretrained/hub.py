"""A model's config and weights, from the Hugging Face hub or from a folder in the hub's layout."""

import logging
from contextlib import suppress
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError
from torch import Tensor

from nanomrc.errors import InputError
from nanomrc.files import read_json
from nanomrc.tensors import read_tensors

logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # or it prints every retry


def find(model: str | Path, *names: str, beside: tuple[str, ...] = ()) -> Path:
    """The local path of the first of `names` that the model has.

    What is in the cache is used with no word to the hub, which may be out of reach. So the
    optional files, `beside`, are downloaded first: once the file is there, they are too.
    """
    wanted = " or ".join(names)
    if Path(model).is_dir():
        if found := [path for name in names if (path := Path(model, name)).is_file()]:
            return found[0]
        raise InputError(f"{model}: has no {wanted}")
    try:
        for name in names:
            if isinstance(cached := try_to_load_from_cache(str(model), name), str):
                return Path(cached)
        for name in (*beside, *names):
            with suppress(EntryNotFoundError):  # behind a mirror, offline looks the same
                path = Path(hf_hub_download(str(model), name))
                if name in names:
                    return path
        cause = f"got no {wanted}"
    except Exception as error:  # the hub's and its HTTP client's errors share no other base
        cause = type(error).__name__
    raise InputError(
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
    """Named as files are today. Older ones also hold position_ids, which is just 0, 1, 2, …"""
    return {
        name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias"): tensor
        for path in find_weights(model)
        for name, tensor in read_tensors(path).items()
        if not name.endswith(".position_ids")
    }


def read_encoder(model: str | Path, kind: str) -> dict[str, Tensor]:
    """The encoder's tensors, without any head's."""
    found = read_weights(model)
    prefix = f"{kind}." if any(name.startswith(f"{kind}.") for name in found) else ""
    return {name.removeprefix(prefix): t for name, t in found.items() if name.startswith(prefix)}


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
