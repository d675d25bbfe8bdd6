"""Pack a trained reader as its difference from the model that it began as, as in reader/.

    python -m tools.pack runs/strong reader

Each row of each tensor is kept as whole steps, from -127 to 127, of a size of its own.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

import model
from nanomrc import files
from nanomrc.errors import InputError, one_line_errors
from nanomrc.pretrained import hub, vocabulary, weights
from nanomrc.runs.folder import FORMAT_VERSION
from nanomrc.tensors import checksum

SMALLEST_STEP = 1e-5  # a row that hardly moved becomes zeros, which take no room


def pack(source: str, base: str, out: Path, window: int | None) -> None:
    trained, start = weights.read(source), weights.read(base)
    start = {name: tensor for name, tensor in start.items() if name in trained}
    words = vocabulary.find(base).checksum
    if words != vocabulary.find(source).checksum:
        raise InputError(f"{source}: has another vocabulary than {base}")

    arrays = {}
    for name, tensor in trained.items():
        difference = tensor - start.get(name, 0)
        step = (difference.abs().amax(-1, keepdim=True) / 127).clamp(min=SMALLEST_STEP)
        arrays[name] = (difference / step).round().to(torch.int8).numpy()
        arrays[f"{name}.step"] = step.numpy()
    with files.replacing(out / weights.DIFFERENCE) as partial, partial.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)

    config = hub.config_of(source)
    config.pop("vocabulary", None)  # the base has it
    config["format_version"] = FORMAT_VERSION
    config["window"] = window or config.get("window")
    about_base = {"model": base, "weights": checksum(start), "vocabulary": words}
    files.write_json(out / "config.json", {"base": about_base} | config)


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader", help="a run folder, or a checkpoint")
    parser.add_argument("out", type=Path)
    parser.add_argument("--base", default="albert/albert-base-v2")
    parser.add_argument("--window", type=int, help="tokens of a long document that it will read")
    args = parser.parse_args(argv)
    if (args.out / "model.safetensors").exists():
        raise InputError(f"{args.out}: holds a whole checkpoint; choose another folder")
    pack(model.find(args.reader).source, args.base, args.out, args.window)


if __name__ == "__main__":
    main()
