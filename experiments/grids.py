"""Which systems run on which data, and at what size."""

from dataclasses import dataclass

FOUR = ("teacher", "student", "control", "distilled", "no-passage")  # and their floor
YU = (
    *FOUR,
    *("k-larger", "k-largest", "cosine", "no-afl", "kl", "no-pkd"),
    *("enc2dec", "enc2dec-pretrained"),
    *("bidaf", "bidaf-evidence", "bidaf-contextual", "bidaf-contextual-evidence"),
    *("bert", "bert-evidence"),
)
WAN = ("cls", "duma", "duma-equal-steps", "multitask", "one-pass", "bert", "no-passage")


@dataclass(frozen=True)
class Grid:
    sets: tuple[str, ...]  # the first is the target, and names the grid
    systems: tuple[str, ...]
    flags: str  # for train.py
    bert: str = "google-bert/bert-base-uncased"
    lstm_epochs: int = 10


# A quick phase is scored once, at its end, so dev chooses no checkpoint and flatters nobody.
ONCE = "--no-test --eval-every 1000000"
BABI = "--max-train 480 --max-passage 48 --batch-size 4 --lr 2e-5"

PRESETS = {
    "quick": [
        Grid(("babi10",), YU, f"--mode mskdts {BABI} {ONCE}"),
        Grid(("multirc",), FOUR, f"--mode mskdts {ONCE}"),
        Grid(("dream", "race"), WAN, f"--mode multitask {ONCE}"),
    ],
    "paper": [
        Grid(("reco",), YU, "--mode mskdts --preset paper", "google-bert/bert-base-chinese", 4),
        Grid(("multirc",), FOUR, "--mode mskdts --preset paper --model albert/albert-base-v2"),
        Grid(("dream", "race"), WAN, "--mode multitask --preset paper"),
    ],
}
