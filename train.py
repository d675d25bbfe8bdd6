"""Fine-tune ALBERT for multiple-choice reading comprehension, by either paper's recipe."""

from nanomrc.errors import InputError, exit_on_ctrl_c, one_line_errors

if __name__ == "__main__":
    exit_on_ctrl_c(True)  # importing torch takes seconds, and Ctrl-C there would show a traceback

import math
import shlex
import sys
from collections import defaultdict
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import model
from albert import Config
from data import Batch, Layout, Tasks, micro_batches, sample_batches
from distill import Discriminator, TeacherCache, afl_loss, kd_loss
from eval import predict
from model import HEADS, Reader
from nanomrc import device, flags, parallel
from nanomrc.flags import COUNT, LIMIT, POSITIVE, SHARE, SWITCH, WEIGHT, Length, flag, number
from nanomrc.runs import checkpoint, earlier, record
from nanomrc.runs.folder import FORMAT_VERSION, place
from nanomrc.runs.request import Request, requests, resolve
from nanomrc.runs.run import Run, State
from nanomrc.runs.stopping import STOP
from nanomrc.selector import Selector
from nanomrc.sets import sources, splits
from nanomrc.sets.columns import Hints
from nanomrc.sets.sources import Corpus
from nanomrc.show import report, results
from nanomrc.show.scores import Answers

# ---- The settings. --mode and --preset choose a row of PRESETS, and any other flag overrides it.


@dataclass(frozen=True)
class Settings(flags.FileFlags, flags.HardwareFlags):
    """Fine-tune ALBERT for multiple-choice reading comprehension.

    --preset sets the defaults, which are in train.py. Any flag overrides them.
    """

    mode: str = flag(
        "multitask",
        "multitask (default): one reader for several sets at once; mskdts: distil a teacher that "
        "reads the evidence into a student that reads the document",
        choices=["multitask", "mskdts"],
        section="what to run",
    )
    preset: str = flag(
        "quick",
        "quick (default): generated questions, in minutes; tiny: a two-layer encoder on real text, "
        "to try ideas; fast: ALBERT on real dialogues; strong: the same with RACE, in hours; "
        "paper: the papers' settings, for a GPU",
        choices=["quick", "tiny", "fast", "strong", "paper"],
    )
    model: str = flag("", "a pretrained ALBERT or BERT: a Hugging Face name, or a folder")
    init: str | None = flag(None, "start from this trained reader, head and all", metavar="RUN")
    head: str = flag(
        "",
        "duma: co-attention (multitask's default); cls: the [CLS] baseline; opt: the [OPT] states "
        "(mskdts's default); one-pass: duma, with the passage encoded once for all options",
        choices=HEADS,
    )
    duma_layers: int = flag(1, "layers of co-attention (default: 1)", **number(int, 1, 100))
    out: str | None = flag(None, "a new or empty folder (default: runs/MODE-DATE-TIME)")
    resume: bool = flag(
        False,
        "go on with the stopped run in FOLDER, or in --out; flags left out are the run's own",
        nargs="?",
        const=True,
        metavar="FOLDER",
    )
    seed: int = flag(
        0,
        "for new weights, batch order and dropout; several get a run folder each",
        nargs="+",
        **number(int, 0, 2**32),
    )

    data: list[str] = flag(
        (),
        "dream, race or multirc, which are downloaded; a folder or archive with train and dev "
        "files; or one file, which is split. The first is the target (default: generated sets)",
        nargs="+",
        metavar="SET",
        section="data",
    )
    max_train: int | None = flag(None, "most training questions of each set; 0 for all", **LIMIT)
    max_eval: int | None = flag(None, "most questions of each scored split; 0 for all", **LIMIT)
    max_passage: int | None = flag(None, "drop passages of more tokens; 0 for none", **LIMIT)
    max_len: int | None = flag(None, "most tokens in a sequence (512)", **number(int, 8))
    no_test: bool = flag(False, "leave the test splits unscored, as when tuning", **SWITCH)

    steps: int | None = flag(
        None, "in each phase", **number(int, 1), action=Length, section="training"
    )
    epochs: float | None = flag(None, "in each phase", **number(float, 1e-12, 1e9), action=Length)
    batch_size: int = flag(1, "questions in a step, however many passes they take", **COUNT)
    lr: float = flag(0.0, "the reader's peak learning rate", **WEIGHT)
    warmup: float = flag(0.0, "share of the steps in which it rises (0.1)", **SHARE)
    weight_decay: float = flag(0.0, "AdamW's, for the reader's matrices (0.01)", **WEIGHT)
    dropout: float | None = flag(None, "override every dropout", **SHARE)
    eval_every: int | None = flag(None, "steps between scores on dev (quick: 2 a phase)", **COUNT)
    activation_checkpointing: bool = flag(False, "save memory: compute layers twice", **SWITCH)
    compile: bool = flag(False, "torch.compile the encoder's layer; for long GPU runs", **SWITCH)

    recipe: str = flag(
        "paper",
        "paper (default): Yu et al.'s; improved: the distilled student starts from the teacher's "
        "weights, and reads only the sentences that it takes for evidence",
        choices=["paper", "improved"],
        section="for --mode mskdts",
    )
    reuse: str | None = flag(None, "take its teacher, student and control", metavar="RUN")
    alpha: float = flag(0.5, "weight of AFL (0.5)", **WEIGHT)
    beta: float = flag(20.0, "weight of PKD (20)", **WEIGHT)
    temperature: float = flag(2.0, "softens both predictions in PKD (2)", **POSITIVE)
    refresh_every: int | None = flag(None, "the paper's k (quick: a quarter of a phase)", **COUNT)
    disc_samples: int = flag(0, "questions for each training of the discriminator", **COUNT)

    # Only a preset sets these.
    disc_lr: float = 0.0
    disc_passes: int = 0
    public_train: int = 0  # --max-train and --max-eval for the public sets, unless those are given
    public_eval: int = 0
    other_eval: int = 0  # in place of public_eval, for every set but the target
    prefer_passage: int = 0  # in training, take passages of up to so many tokens first
    zero_classifier: bool = False
    head_boost: float = 1.0  # the head's learning rate, over the encoder's


WAN: dict[str, Any] = dict(
    model="albert/albert-xxlarge-v2",
    head="duma",
    data=["dream", "race"],
    batch_size=24,
    epochs=5,
    lr=1e-5,
    weight_decay=0.01,
    warmup=0.1,
    eval_every=1000,
)
YU: dict[str, Any] = dict(
    model="voidful/albert_chinese_base",
    head="opt",
    batch_size=4,
    epochs=2,  # the paper says "until convergence"
    lr=2e-5,
    weight_decay=0.01,  # it names no decay or warm-up, so these two are Wan's
    warmup=0.1,
    eval_every=3000,
    alpha=0.5,  # α, the weight of AFL
    beta=20.0,  # β, the weight of PKD
    temperature=2.0,  # Ω
    refresh_every=3000,  # k, the steps between two trainings of the discriminator, D
    disc_samples=10_000,
    disc_lr=2e-5,
    disc_passes=1,
)

# Ours, for a laptop. Time goes with tokens, so these take a few hundred short passages. D sees a
# hundredth of the paper's sample, and makes up for that with more passes, and larger steps.
QUICK = dict(model="albert/albert-base-v2", batch_size=8, epochs=1, lr=3e-5, eval_every=None)
QUICK |= dict(public_eval=200)
QUICK_WAN = dict(data=["toy-places", "toy-purchases"], public_train=400, prefer_passage=64)
QUICK_YU = dict(data=["toy-moods"], public_train=800, prefer_passage=160)
QUICK_YU |= dict(lr=1.5e-5)  # at 3e-5, noisy labels now and then make ALBERT collapse to chance
QUICK_D = dict(refresh_every=None, disc_samples=64, disc_lr=2e-4, disc_passes=5)

# Ours, for trying ideas on whole sets of real text. So small an encoder needs a high learning rate.
TINY = dict(model="cross-encoder/ms-marco-TinyBERT-L2-v2", lr=2e-4, dropout=0.0)
TINY |= dict(public_eval=0, prefer_passage=64)
TINY_WAN = dict(data=["dream"], head="one-pass", batch_size=16)

# Ours, for a reader of real text in the least time. It encodes each passage once, and takes the
# shortest. Its classifier starts at zero, and its head learns ten times as fast as the encoder.
FAST = dict(data=["dream"], head="one-pass", batch_size=16, dropout=0.0, public_eval=400)
FAST |= dict(public_train=3600, prefer_passage=80, zero_classifier=True, head_boost=10.0)

# Ours: Wan's two sets within the reach of two cores. It takes all of DREAM, and about as many of
# RACE's questions, those with the shortest passages.
STRONG = dict(data=["dream", "race"], public_train=6400, epochs=2, lr=2e-5)
STRONG |= dict(public_eval=0, other_eval=1000)

PRESETS: dict[tuple[str, str], dict[str, Any]] = {
    ("multitask", "paper"): WAN,
    ("multitask", "quick"): WAN | QUICK | QUICK_WAN,
    ("multitask", "tiny"): WAN | QUICK | TINY | TINY_WAN,
    ("multitask", "fast"): WAN | QUICK | FAST,
    ("multitask", "strong"): WAN | QUICK | FAST | STRONG,
    ("mskdts", "paper"): YU,
    ("mskdts", "quick"): YU | QUICK | QUICK_D | QUICK_YU,
    ("mskdts", "tiny"): YU | QUICK | QUICK_D | TINY | dict(data=["multirc"]),
}
# The settings that only the distilled student depends on, so that --reuse lets them differ.
DISTILLATION = "recipe alpha beta temperature refresh_every disc_samples disc_lr disc_passes reuse"

# ---- The training loop


def schedule(step: int, steps: int, warmup: float) -> float:
    """The share of the learning rate at step 1, 2, …: up to 1, and then down towards zero."""
    peak = max(1, math.ceil(round(steps * warmup, 6)))
    return min(step / peak, (steps + 1 - step) / (steps + 1 - peak))


def adamw(reader: Reader, weight_decay: float, head_boost: float) -> torch.optim.AdamW:
    """Weight decay is for the matrices, not for biases and LayerNorm's gains."""
    groups = defaultdict(list)
    for name, p in reader.named_parameters():
        groups[p.dim() > 1, 1.0 if name.startswith("encoder.") else head_boost].append(p)
    options = [
        {"params": parameters, "weight_decay": weight_decay if is_matrix else 0.0, "boost": boost}
        for (is_matrix, boost), parameters in groups.items()
    ]
    return torch.optim.AdamW(options, fused=True)


def loss_terms(
    s: Settings,
    batch: Batch,
    logits: Tensor,  # (B, U)
    features: Tensor,  # (B, U, F)
    targets: TeacherCache | None,  # these two only when distilling
    D: Discriminator | None,
) -> dict[str, tuple[float, Tensor]]:
    """Each term's weight and value. One that you add here is trained on, logged and drawn."""
    terms = {"stu": (1.0, F.cross_entropy(logits, batch.answers))}  # Eq. 3 and 4
    if targets and D:  # Eq. 8
        terms["afl"] = s.alpha, afl_loss(D(features))  # Eq. 6
        terms["pkd"] = s.beta, kd_loss(logits, targets.logits(batch), s.temperature)  # Eq. 7
    return terms


@STOP.waiting()  # in here, Ctrl-C waits until the state is saved
def fit(
    s: Settings,
    run: Run,
    system: str,  # the reader's name in the log and the run folder, such as "student"
    reader: Reader,
    tasks: Tasks,
    phase: int = 1,  # systems of one phase get the same batches and dropout masks
    targets: TeacherCache | None = None,  # with these, this is lines 3 to 12 of Algorithm 1
) -> Reader:
    """Train `reader`, and leave it with the weights that did best on the dev split."""
    hardware, best = run.hardware, place(run.folder, system)
    if system in run.finished:  # by a run that is resumed, or reused
        return model.restore(best, reader)
    in_epoch = sum(math.ceil(len(task) / s.batch_size) for task in tasks.train)
    steps = s.steps or math.ceil((s.epochs or 1) * in_epoch)
    k, every = s.refresh_every or math.ceil(steps / 4), s.eval_every or math.ceil(steps / 2)
    # A trained reader is also scored as it comes, and may stay the best.
    evaluations = {*range(0 if s.init and phase == 1 else every, steps, every), steps}

    optimizer = adamw(reader, s.weight_decay, s.head_boost)
    scaler = hardware.scaler()  # it does nothing, except in fp16
    torch.manual_seed(s.seed)
    widths = reader.classifier.in_features, reader.encoder.config.hidden_size
    D = Discriminator(*widths, s.disc_lr, hardware.device) if targets else None
    torch.manual_seed(s.seed + phase)
    state = run.start(system, steps, [reader, optimizer, scaler, *([D, D.optimizer] if D else [])])
    for layer in reader.encoder.layers if s.compile else []:
        layer.compile(dynamic=True)  # ALBERT has only one
    forward = parallel.wrap(reader)  # the reader itself; under torchrun, torch's DDP around it
    split = partial(micro_batches, hardware=hardware)  # into groups that fit the memory
    batches = sample_batches(tasks.train, s.batch_size, seed=f"{s.seed} {phase}")
    batches = islice(batches, state.step, None)  # state.step is 0, unless the run is resumed
    if state.step in evaluations:
        validate(run, system, reader, tasks, state)

    # Lines 3 and 12: "repeat until convergence" is a fixed number of steps here.
    for step in range(state.step, steps):
        # Lines 7 to 11: every k batches it is D's turn. At step 0, this is line 1's training of D.
        if targets and D and step % k == 0:
            real, fake = targets.sample_features(reader, s.disc_samples, f"{s.seed} {step}")
            before = D.accuracy(real, fake)
            D.learn(real, fake, s.batch_size, s.disc_passes)  # Eq. 5
            run.log.discriminator(step, before, D.accuracy(real, fake))

        # Lines 4 to 6: D is frozen, and the reader learns from one batch.
        forward.train()  # dropout on
        examples, losses = next(batches), defaultdict[str, Any](float)
        for group, share in parallel.my_part(forward, examples, split, (s.seed, phase, step + 1)):
            batch = Batch(group, hardware)
            with hardware.autocast():
                logits, features = forward(batch)  # forward
            terms = loss_terms(s, batch, logits, features, targets, D)
            loss = torch.stack([weight * value for weight, value in terms.values()]).sum()
            scaler.scale(loss * share).backward()  # backward; the groups' shares add up to 1
            for name, (_, value) in {"loss": (1, loss), **terms}.items():
                losses[name] += value.detach() * share

        lr = s.lr * schedule(step + 1, steps, s.warmup)
        for parameters in optimizer.param_groups:
            parameters["lr"] = lr * parameters.get("boost", 1.0)
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(reader.parameters(), 1.0)  # clip
        scaler.step(optimizer)  # step
        scaler.update()
        optimizer.zero_grad()

        state.step = step + 1
        run.log.step(state.step, lr, sum(example.tokens for example in examples), losses)
        if state.step in evaluations:
            validate(run, system, reader, tasks, state)
        run.stop_if_asked()

    return model.restore(best, reader)


def validate(run: Run, system: str, reader: Reader, tasks: Tasks, state: State) -> None:
    """Score dev, save the state that --resume goes on from, and keep the best checkpoint."""
    examples = tasks.scored["dev"]
    if state.scored_step < state.step:  # a resumed run may have scored this step already
        with run.stoppable():
            dev = predict(reader, examples, run.hardware)
        run.log.score(state.step, dev.accuracy, dev.probabilities)
        state.scores, state.scored_step = [*state.scores, dev.accuracy], state.step
        if dev.accuracy == max(state.scores):
            state.best_step, state.best_probabilities = state.step, dev.probabilities
        run.save_state()
    if state.best_step == state.step:
        trained_on = run.record["trained_on"]
        model.save(place(run.folder, system), reader, tasks.layout, system, trained_on)
        dev = Answers([example.question for example in examples], state.best_probabilities)
        results.save_answers(run, system, "dev", dev)


# ---- The two papers' recipes. Each gives its systems, with the questions as they read them.

Systems = dict[str, tuple[Reader, Tasks]]


def multitask(s: Settings, run: Run, sets: list[Corpus], layout: Layout) -> Systems:
    """Wan (2020). Every weight is shared; the tasks differ only in the batches that they supply."""
    tasks = lay_out(sets, layout)
    return {"multitask": (fit(s, run, "multitask", first_reader(s, run), tasks), tasks)}


def mskdts(s: Settings, run: Run, sets: list[Corpus], layout: Layout) -> Systems:
    """Yu et al. (2021), Algorithm 1, and a control that the paper lacks."""
    evidence, documents = lay_out(sets, replace(layout, reads="evidence")), lay_out(sets, layout)

    # Line 1: train the teacher (Eq. 3) and the student (Eq. 4). D follows, inside the third `fit`.
    teacher = fit(s, run, "teacher", first_reader(s, run), evidence)
    student = fit(s, run, "student", first_reader(s, run), documents)

    start, texts = student, documents
    if s.recipe == "improved":
        # Ours. A student's hard task is to find the evidence, so a cheap scorer picks each
        # document's likeliest sentences, and a copy of the teacher learns to read only those.
        selector = Selector.learn([e.question for e in documents.all_train], layout.tokenize)
        start, texts = teacher, lay_out(sets, replace(layout, selector=selector))

    # Line 2: the teacher is frozen, so it need read each question only once.
    targets = TeacherCache(teacher, evidence.all_train, texts.all_train, run.hardware)

    # Lines 3 to 12: the student trains again, and now imitates the teacher.
    distilled = fit(s, run, "distilled", deepcopy(start), texts, phase=2, targets=targets)

    # The distilled student has now trained twice as long as the student. The control gets the
    # same start, batches and steps with no teacher: what it gains is no credit to distillation.
    control = fit(s, run, "control", deepcopy(student), documents, phase=2)

    return {
        "teacher": (teacher, evidence),
        "student": (student, documents),
        "distilled": (distilled, texts),
        "control": (control, documents),
    }


def lay_out(sets: list[Corpus], layout: Layout) -> Tasks:
    scored = {key: corpus.splits[split] for key, (corpus, split) in splits.scored(sets).items()}
    return Tasks(layout, [corpus.splits["train"] for corpus in sets], scored)


def first_reader(s: Settings, run: Run) -> Reader:
    """The encoder of --model under a new head; or, with --init, a trained reader whole."""
    torch.manual_seed(s.seed)
    reader = model.new_reader(s.model, s.head, s.duma_layers, s.dropout)
    config, reader.encoder.recompute = reader.encoder.config, s.activation_checkpointing
    has_dropout = config.hidden_dropout_prob or config.attention_probs_dropout_prob
    if s.activation_checkpointing and has_dropout and run.hardware.device.type == "mps":
        cause = "torch would draw other dropout masks in the second pass"
        raise InputError(f"--activation-checkpointing needs --dropout 0 on MPS, where {cause}")
    if s.zero_classifier:
        nn.init.zeros_(reader.classifier.weight)
    return (model.restore(s.model, reader) if s.init else reader).to(run.hardware.device)


def score(run: Run, sets: list[Corpus], systems: Systems) -> results.Outcome:
    """Once all choices are made: the target's test split, and the other sets' splits."""
    outcome = results.Outcome(sets)
    for system, (reader, tasks) in systems.items():
        outcome.add(system, tasks.layout, tasks.train, tasks.scored)
        known = run.states[system].best_probabilities
        for split, examples in tasks.scored.items():
            if split == "dev" and known:
                answers = Answers([e.question for e in examples], known)
            else:
                answers = predict(reader, examples, run.hardware)
            outcome.answers[system][split] = answers
        if system in ("teacher", "student", "distilled"):  # for a picture in the report
            outputs = model.read(reader, tasks.scored["dev"][:40], run.hardware)
            outcome.features[system] = torch.cat([features for _, features in outputs])
    return outcome


# ---- From the flags to a finished run


def prepare(s: Settings, rules: int = FORMAT_VERSION) -> tuple[list[Corpus], Layout, set[str]]:
    """The questions, their layout, and the digests of all that the reader will have trained on."""
    hints = Hints(s.encoding, s.columns, s.answers_from, s.document)
    wanted = ("train", "dev") if s.no_test else sources.SPLITS
    sets = [sources.load(source, wanted, hints) for source in s.data]  # before any model
    layout = model.new_layout(s.model, s.head, s.max_len)
    if s.init:
        start = checkpoint.find(s.model, HEADS)
        layout.max_len = s.max_len or start.max_len or layout.max_len
        layout.selector = Selector.saved(start.selector, s.model)
    limits = splits.Limits(*(getattr(s, name) for name in splits.Limits._fields))
    trained = checkpoint.trained_on(s.model)
    choose = splits.choose if rules >= 4 else earlier.choose  # an older run keeps its questions
    sets = choose(sets, layout.tokenizer.encode, limits, s.seed, trained)
    for corpus in sets if s.mode == "mskdts" else []:
        splits.check_evidence(corpus)
    return sets, layout, trained.union(*(q.digests for c in sets for q in c.splits["train"]))


def train(request: Request, command: str) -> None:
    began, s = request.began, resolve(request, Settings, PRESETS, HEADS)
    if s:
        rules = began.get("rules", began.get("format_version", FORMAT_VERSION))
        sets, layout, trained = prepare(s, rules)
        facts = record.make(command, asdict(s), sets, trained, rules, began)
    if not s or "accuracy" in began:
        return print(f"{request.given['out']}: this run has already finished; see results.json.")
    if s.mode != "mskdts":
        flags.warn_idle(request.given, DISTILLATION, f"in --mode {s.mode}")
    if s.head in ("cls", "opt") and s.duma_layers > 1:
        flags.warn_idle(request.given, "duma_layers", f"with --head {s.head}")

    config = Config.from_pretrained(s.model)
    hardware = device.detect(s.device, s.precision, s.micro_tokens, config)
    print(f"{s.mode}, {s.preset} preset, seed {s.seed}: {s.model} on {hardware}")
    with Run(facts, began, hardware) as run:
        if s.reuse and s.mode == "mskdts":
            run.reuse(Path(s.reuse), may_differ={"preset", *DISTILLATION.split()})
        recipe = multitask if s.mode == "multitask" else mskdts
        outcome = score(run, sets, recipe(s, run, sets, layout))
        report.write(run, outcome)
        results.write(run, outcome)
    results.show(run, outcome)


@one_line_errors()
@parallel.together()  # under torchrun, join the other processes
def main(argv: list[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    given = vars(flags.parser_for(Settings).parse_args(argv))
    for request in requests(given):  # one for each seed
        train(request, shlex.join([sys.argv[0], *argv]))


if __name__ == "__main__":
    main()
