"""Which systems run on which data, and at what size."""

from dataclasses import dataclass

FOUR = ("teacher", "student", "control", "distilled")
LABELS = (*FOUR, "document-teacher")
ABLATIONS = ("no-afl", "no-pkd", "cosine", "kl", "k-larger", "k-largest")
LSTMS = ("bidaf", "bidaf-evidence", "bidaf-contextual", "bidaf-contextual-evidence")
YU = (*FOUR, "no-passage", *ABLATIONS, "enc2dec", "enc2dec-pretrained", *LSTMS)
OURS = ("improved", "control-equal-compute")
WAN = ("cls", "duma", "duma-equal-steps", "multitask", "no-passage")


@dataclass(frozen=True)
class Grid:
    sets: tuple[str, ...]  # the first is the target, and names the grid
    systems: tuple[str, ...]
    flags: str  # for train.py
    bert: str = "google-bert/bert-base-uncased"
    lstm_epochs: int = 2  # as many as the student and its control have between them
    with_dev: bool = False  # report dev beside test, and not only where there is no test
    wrong_labels: float = 0.0  # the share of the target's training labels to make wrong
    folds: bool = False  # each seed scores a fifth of train and dev, and trains on the rest


# A phase that is scored only at its end lets dev choose no checkpoint, and so flatters nobody.
LAST = "--eval-every 1000000"
ONCE = f"--no-test {LAST}"
# All of DREAM, and the shortest of RACE: four questions for each of DREAM's.
DREAM = f"--preset tiny --head duma --max-train 24464 --max-len 256 {LAST}"
BABI = "--mode mskdts --preset tiny --max-train 3000 --max-passage 0 --epochs 3 --batch-size 16"
BABI += f" --lr 3e-4 {LAST}"
MINILM = f"--mode mskdts --preset tiny --model cross-encoder/ms-marco-MiniLM-L6-v2 --lr 1e-4 {ONCE}"
AS_YU = "--mode mskdts --preset paper"

PRESETS = {
    "quick": [
        Grid(("multirc",), YU + OURS, f"--mode mskdts --preset tiny {ONCE}"),
        Grid(
            ("fever",), (*FOUR, "improved"), f"--mode mskdts --preset tiny --max-train 3356 {LAST}"
        ),
        Grid(("dream", "race"), WAN, DREAM, with_dev=True),
        Grid(("babi10",), LABELS, BABI, with_dev=True),
        Grid(("babi10",), LABELS, BABI, with_dev=True, wrong_labels=0.15),
        Grid(("babi10",), LABELS + ABLATIONS, BABI, with_dev=True, wrong_labels=0.3),
    ],
    "minilm": [
        Grid(("multirc",), (*FOUR, "no-afl", "improved", "selector-only"), MINILM, folds=True),
        Grid(("multirc",), FOUR, MINILM, wrong_labels=0.3),
    ],
    "default": [Grid(("toy-moods",), (*FOUR, "no-afl"), "--mode mskdts")],
    "init": [
        Grid(
            ("multirc",), ("from-albert", "from-reader"), f"--max-train {size} --max-eval 0 {ONCE}"
        )
        for size in (200, 1000)
    ],
    "paper": [
        Grid(("dream", "race"), (*WAN, "bert"), "--preset paper", with_dev=True),
        Grid(("multirc",), YU + OURS, f"{AS_YU} --model albert/albert-base-v2 {LAST}"),
        Grid(("reco",), (*YU, "bert", "bert-evidence"), AS_YU, "google-bert/bert-base-chinese", 4),
    ],
}
