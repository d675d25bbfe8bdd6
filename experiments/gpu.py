"""Every GPU figure, on a borrowed machine: no network, 64 MiB of input, ten minutes a command.

    python -m experiments.gpu pack            at home: the model and the sets, into gpu-pack/
    OUT=out python -m experiments.gpu STAGE   there, in order: tests, bench, dream, race, multirc
    OUT=out python -m experiments.gpu table   at home: the results, as a table for the docs

A stage that runs out of time stops and says so. The same command then goes on from there.
"""

import argparse
import io
import json
import os
import shlex
import subprocess
import sys
import time
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

import tokenizer
from albert import Albert
from nanomrc import datasets, device, storage
from nanomrc.errors import InputError, one_line_errors
from nanomrc.questions import Question

ROOT = Path(__file__).parents[1]
WAN = "--preset paper --lr 2e-5 --eval-every 250"
TRAININGS = {  # a stage, its sets, and its flags for train.py
    "dream": (["dream"], f"{WAN} --epochs 4"),
    "race": (["dream", "race"], f"{WAN} --epochs 2 --max-train 25000"),
    "multirc": (
        ["multirc"],
        "--preset paper --mode mskdts --batch-size 16 --eval-every 100 "
        "--refresh-every 50 --disc-samples 1000",
    ),
}
STAGES = ["tests", "bench", *TRAININGS]


def zipped(splits: dict[str, list[Question]]) -> bytes:
    keys = ("id", "passage", "question", "options", "answer", "evidence")
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for split, questions in splits.items():
            rows = (json.dumps({key: getattr(q, key) for key in keys}) + "\n" for q in questions)
            archive.writestr(f"{split}.jsonl", "".join(rows))
    return content.getvalue()


def pack(args: argparse.Namespace) -> None:
    encoder, folder = Albert.from_pretrained(args.model), args.pack / "model"
    halves = {name: tensor.half() for name, tensor in encoder.published_weights().items()}
    storage.write_tensors(folder / "model.safetensors", halves)
    storage.write_json(folder / "config.json", asdict(encoder.config))
    tokenizer.load(args.model).save(folder)
    for name in ("dream", "multirc"):
        storage.write_bytes(
            args.pack / f"{name}.zip", zipped(datasets.load(vars(args)[name]).splits)
        )

    others = [file for file in args.pack.rglob("*.*") if file.name != "race.zip"]
    room = args.mebibytes * 2**20 - sum(file.stat().st_size for file in others)
    every = kept = datasets.load(args.race, ["train"]).splits["train"]
    while kept and len(content := zipped({"train": kept})) > room:
        kept = kept[: max(0, int(0.95 * len(kept) * room / len(content)))]
    if not kept:
        raise InputError(f"{args.mebibytes} MiB leaves no room for RACE")
    storage.write_bytes(args.pack / "race.zip", content)
    print(f"{args.pack} is ready, with {len(kept):,} of RACE's {len(every):,} training questions.")


def command_for(stage: str, args: argparse.Namespace) -> tuple[list[str], Path | None]:
    """Python's arguments, and the file in which that program leaves its figures."""
    if stage == "tests":
        return ["-m", "pytest", "-q", str(ROOT / "tests" / "test_gpu.py")], None
    both = [f"--model={args.pack / 'model'}", f"--device={args.device}"]
    if stage == "bench":
        figures = args.work / "bench.json"
        flags = [f"--data={args.pack / 'dream.zip'}", f"--tuning={args.work / 'tuning.json'}"]
        return ["-m", "experiments.bench", *both, *flags, "--compile", f"--json={figures}"], figures
    sets, own = TRAININGS[stage]
    flags = [*own.split(), f"--out={args.work / stage}", "--resume", "--data"]
    flags += [str(args.pack / f"{name}.zip") for name in sets]
    return [str(ROOT / "train.py"), *both, *flags], args.work / stage / storage.RESULTS


def run_stage(stage: str, args: argparse.Namespace, more: list[str]) -> None:
    hardware, began = device.detect(args.device), time.time()
    command, figures = command_for(stage, args)
    env = os.environ | {"HF_HUB_OFFLINE": "1", "NANOMRC_TEST_DEVICE": args.device}
    env["TQDM_MININTERVAL"] = "30"
    with subprocess.Popen([sys.executable, *command, *more], env=env) as process:
        try:
            status = "failed" if process.wait(args.seconds) else "finished"
        except subprocess.TimeoutExpired:
            process.terminate()  # train.py saves its state
            status = "out of time"
    shown = shlex.join(["python", *command, *more]).replace(f"{ROOT}{os.sep}", "")
    result: dict[str, Any] = dict(stage=stage, status=status, command=shown, hardware=str(hardware))
    result |= dict(torch=torch.__version__, seconds=round(time.time() - began))
    if figures and status == "finished":
        result["figures"] = storage.read_json(figures)
        for large in ("trained_on", "answer_keys"):
            result["figures"].pop(large, None)
    storage.write_json(args.out / f"{stage}.json", result)
    if status != "finished":
        raise InputError(f"{stage}: {status}; the same command goes on from there")


def summary(result: dict[str, Any]) -> str:
    if not (figures := result.get("figures")):
        return "passed" if result["status"] == "finished" else result["status"]
    if result["stage"] == "bench":
        shares, ratios = figures["share_of_matmul_peak"], figures.get("times_best", {})
        lines = [
            f"`{name}` {x:.2f}× the peer, {shares[name]:.0%} of the peak"
            for name, x in ratios.items()
        ]
    else:
        lines = [
            f"`{system}` {split} {accuracy:.1%} (n = {figures['n'][split]:,})"
            for system, splits in figures["accuracy"].items()
            for split, accuracy in splits.items()
        ]
    return "; ".join(lines)


def table(folder: Path) -> str:
    lines = ["| Stage | Result | Seconds | Hardware | Command |", "|---|---|---|---|---|"]
    for stage in STAGES:
        cells = ["not run", "", "", ""]
        if (path := folder / f"{stage}.json").is_file():
            found = storage.read_json(path)
            hardware = f"{found['hardware']}, torch {found['torch']}"
            cells = [summary(found), str(found["seconds"]), hardware, f"`{found['command']}`"]
        lines.append(f"| {' | '.join([stage, *cells])} |")
    return "\n".join(lines)


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Flags that this script does not know go to the stage's own program.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("what", choices=["pack", *STAGES, "table"])
    add("--pack", type=Path, default=Path("gpu-pack"), help="(default: gpu-pack)")
    add(
        "--out",
        type=Path,
        default=os.environ.get("OUT", "runs/gpu-results"),
        help="(default: $OUT)",
    )
    add("--work", type=Path, default=Path("runs/gpu"), help="for run folders (default: runs/gpu)")
    add("--device", default="cuda", help="cpu, to rehearse (default: cuda)")
    add("--seconds", type=float, default=540, help="stop a stage after so long (default: 540)")
    add("--model", default="albert/albert-base-v2", help="to pack (default: albert/albert-base-v2)")
    add(
        "--mebibytes",
        type=float,
        default=60,
        help="the pack's size, leaving room for the code (60)",
    )
    for name in ("dream", "multirc", "race"):
        add(f"--{name}", default=name, help="your copy, to pack (default: download it)")
    args, more = parser.parse_known_args(argv)
    if args.what in STAGES:
        run_stage(args.what, args, more)
    elif more:
        parser.error(f"unrecognized arguments: {' '.join(more)}")
    elif args.what == "pack":
        pack(args)
    else:
        print(table(args.out))


if __name__ == "__main__":
    main()
