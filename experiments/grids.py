"""Which systems run on which data, and at what size."""

from dataclasses import dataclass

FOUR = ("teacher", "student", "control", "distilled")
LABELS = (*FOUR, "document-teacher")
OURS = ("improved", "control-equal-compute")
ABLATIONS = ("no-afl", "no-pkd", "cosine", "kl", "k-larger", "k-largest")
LSTMS = ("bidaf", "bidaf-evidence", "bidaf-contextual", "bidaf-contextual-evidence")
YU = (*FOUR, "no-passage", *ABLATIONS, "enc2dec", "enc2dec-pretrained", *LSTMS)
WAN = ("cls", "duma", "duma-equal-steps", "multitask", "one-pass", "no-passage")


@dataclass(frozen=True)
class Grid:
    sets: tuple[str, ...]  # the first is the target, and names the grid
    systems: tuple[str, ...]
    flags: str  # for train.py
    bert: str = "google-bert/bert-base-uncased"
    lstm_epochs: int = 2  # as many as the student and its control have between them
    with_dev: bool = False  # report dev beside test, and not only where there is no test
    target_train: int = 0  # how many of the target's training questions to keep, if not all
    wrong_labels: float = 0.0  # the share of its training labels to make wrong

    @property
    def is_wan(self) -> bool:
        """Whether these are Wan's systems, and not Yu et al.'s."""
        return "duma" in self.systems


# A quick phase is scored once, at its end, so dev chooses no checkpoint and flatters nobody.
LAST = "--eval-every 1000000"
ONCE = f"--no-test {LAST}"
# All of DREAM, and the shortest of RACE: four questions for each of DREAM's.
DREAM = "--preset tiny --head duma --max-train 24464 --max-len 256"
FEVER = "--preset tiny --max-train 3356"
BABI = "--mode mskdts --preset tiny --max-train 3000 --max-passage 0 --epochs 3 --batch-size 16"
BABI += f" --lr 3e-4 {LAST}"
MINILM = f"--mode mskdts --preset tiny --model cross-encoder/ms-marco-MiniLM-L6-v2 --lr 1e-4 {ONCE}"
# ALBERT-base, on as few short questions as two cores can afford in one seed.
BASE = f"--dropout 0 --max-eval 0 {ONCE}"
AS_YU = "--mode mskdts --preset paper --eval-every 3000"  # for the readers that train alone too

PRESETS = {
    "quick": [
        Grid(("babi10",), LABELS, BABI, with_dev=True),
        Grid(("babi10",), LABELS, BABI, with_dev=True, wrong_labels=0.15),
        Grid(("babi10",), LABELS + ABLATIONS, BABI, with_dev=True, wrong_labels=0.3),
        Grid(("multirc",), YU + OURS, f"--mode mskdts --preset tiny {ONCE}"),
        Grid(("fever",), (*FOUR, "improved"), f"--mode mskdts {FEVER} {LAST}"),
        Grid(("dream", "race"), WAN, f"{DREAM} {LAST}", with_dev=True),
    ],
    "minilm": [
        Grid(("multirc",), (*FOUR, "improved"), MINILM),
        Grid(("multirc",), FOUR, MINILM, wrong_labels=0.3),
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
        Grid(("reco",), (*YU, "bert", "bert-evidence"), AS_YU, "google-bert/bert-base-chinese", 4),
        Grid(("multirc",), YU + OURS, f"{AS_YU} --model albert/albert-base-v2"),
        Grid(("dream", "race"), (*WAN, "bert"), "--mode multitask --preset paper", with_dev=True),
    ],
}
