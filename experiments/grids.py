"""Which systems run on which data, and at what size."""

from dataclasses import dataclass

FOUR = ("teacher", "student", "control", "distilled")
OURS = ("improved", "control-equal-compute")
ABLATIONS = ("no-afl", "no-pkd", "cosine", "kl", "k-larger", "k-largest")
YU = (
    *FOUR,
    *("no-passage", *ABLATIONS, "enc2dec", "enc2dec-pretrained"),
    *("bidaf", "bidaf-evidence", "bidaf-contextual", "bidaf-contextual-evidence"),
    *("bert", "bert-evidence"),
)
MULTIRC = (*FOUR, *OURS, "no-passage", *ABLATIONS)
WAN = ("cls", "duma", "duma-equal-steps", "multitask", "one-pass", "no-passage")


@dataclass(frozen=True)
class Grid:
    sets: tuple[str, ...]  # the first is the target, and names the grid
    systems: tuple[str, ...]
    flags: str  # for train.py
    bert: str = "google-bert/bert-base-uncased"
    lstm_epochs: int = 10
    with_dev: bool = False  # report dev beside test, and not only where there is no test
    target_train: int = 0  # how many of the target's training questions to keep, if not all


# A quick phase is scored once, at its end, so dev chooses no checkpoint and flatters nobody.
LAST = "--eval-every 1000000"
ONCE = f"--no-test {LAST}"
# All of DREAM, and the shortest of RACE: four questions for each of DREAM's.
DREAM = "--preset tiny --head duma --max-train 24464 --max-len 256"
FEVER = "--preset tiny --max-train 3356"
BABI = "--max-eval 200 --max-train 480 --max-passage 48 --batch-size 4 --lr 2e-5"
# ALBERT-base, on as few short questions as two cores can afford in one seed.
BASE = f"--dropout 0 --max-eval 0 {ONCE}"

PRESETS = {
    "quick": [
        Grid(("babi10",), YU, f"--mode mskdts {BABI} {ONCE}"),
        Grid(("multirc",), MULTIRC, f"--mode mskdts --preset tiny {ONCE}"),
        Grid(("fever",), (*FOUR, "improved"), f"--mode mskdts {FEVER} {LAST}"),
        Grid(("dream", "race"), WAN, f"{DREAM} {LAST}", with_dev=True),
    ],
    "albert": [
        Grid(("multirc",), (*FOUR, "improved"), f"--mode mskdts --max-train 800 --lr 3e-5 {BASE}"),
        Grid(
            ("dream", "race"),
            ("duma", "duma-equal-steps", "multitask"),
            f"--preset fast --head one-pass --max-train 2560 {BASE}",
            target_train=640,
        ),
    ],
    "paper": [
        Grid(("reco",), YU, "--mode mskdts --preset paper", "google-bert/bert-base-chinese", 4),
        Grid(("multirc",), MULTIRC, "--mode mskdts --preset paper --model albert/albert-base-v2"),
        Grid(("dream", "race"), (*WAN, "bert"), "--mode multitask --preset paper", with_dev=True),
    ],
}
