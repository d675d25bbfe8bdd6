"""Fine-tune ALBERT for multiple-choice reading comprehension, by either paper's recipe."""

import math
import sys
from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy
from itertools import islice
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from albert import Config
from data import Batch, micro_batches, sample_batches
from distill import Discriminator, TeacherCache, afl_loss, kd_loss
from eval import predict
from model import Reader
from nanomrc import checkpoint, cli, device, report
from nanomrc.errors import one_line_errors
from nanomrc.run import Run
from nanomrc.stopping import STOP
from nanomrc.tasks import Tasks, load_for_training, select

# ---- The settings. --mode and --preset choose a row of PRESETS, and any other flag overrides it.
# `Settings` in nanomrc/cli.py lists them all, as `python train.py --help` does.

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
# hundredth of the paper's sample, and makes up for that with a higher rate and more passes.
QUICK = dict(
    model="albert/albert-base-v2", batch_size=8, epochs=1, lr=3e-5, max_eval=200, eval_every=None
)
QUICK_WAN = dict(data=["toy-places", "toy-purchases"], max_train=400, prefer_passage=64)
QUICK_YU = dict(data=["toy-reviews"], max_train=800, prefer_passage=160)
QUICK_D = dict(refresh_every=None, disc_samples=64, disc_lr=2e-4, disc_passes=5)

# Ours, for a reader of real text in the least time. It encodes each passage once, and takes the
# shortest. Its classifier starts at zero, and its head learns ten times as fast as the encoder.
FAST = dict(data=["dream"], head="one-pass", batch_size=16, dropout=0.0, max_eval=400)
FAST |= dict(max_train=3600, prefer_passage=80, zero_classifier=True, head_boost=10.0)

PRESETS: dict[tuple[str, str], dict[str, Any]] = {
    ("multitask", "paper"): WAN,
    ("multitask", "quick"): WAN | QUICK | QUICK_WAN,
    ("multitask", "fast"): WAN | QUICK | FAST,
    ("mskdts", "paper"): YU,
    ("mskdts", "quick"): YU | QUICK | QUICK_YU | QUICK_D,
}

# ---- The training loop


def cross_entropy(batch: Batch, logits: Tensor, features: Tensor) -> Tensor:
    """Yu et al.'s Eq. 3 and 4: -log p(the right option), averaged over questions."""
    return F.cross_entropy(logits, batch.answers)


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


@STOP.postponed()  # in here, Ctrl-C waits until the state is saved
def fit(
    run: Run,
    system: str,  # the reader's name in the log and the run folder, such as "student"
    reader: Reader,
    tasks: Tasks,
    phase: int = 1,  # systems of one phase get the same batches and dropout masks
    teacher: TeacherCache | None = None,  # with one, this is lines 3 to 12 of Algorithm 1
    objective: Callable[[Batch, Tensor, Tensor], Tensor] = cross_entropy,
) -> Reader:
    """Train `reader`, and leave it with the weights that did best on the dev split."""
    s, hardware = run.settings, run.hardware
    if system in run.finished:  # a resumed run had got past this reader
        return run.load_best(system, reader, tasks)
    steps = tasks.steps(s)
    eval_every = s.eval_every or math.ceil(steps / 2)
    evaluations = [*range(eval_every, steps, eval_every), steps]
    if s.init and phase == 1:  # a trained reader is scored as it comes, and may stay the best
        evaluations.insert(0, 0)

    optimizer = adamw(reader, s.weight_decay, s.head_boost)
    scaler = hardware.scaler()  # it does nothing, except in fp16
    changing: list[Any] = [reader, optimizer, scaler]  # what a stopped run must save
    if teacher:
        k = s.refresh_every or math.ceil(steps / 4)
        torch.manual_seed(s.seed)
        widths = reader.classifier.in_features, reader.encoder.config.hidden_size
        D = Discriminator(*widths, s.disc_lr, hardware.device)
        changing += [D, D.optimizer]
    torch.manual_seed(s.seed + phase)

    state = run.start_or_resume(system, steps, changing)  # state.step is 0, unless resumed
    for layer in reader.encoder.layers if s.compile else []:
        layer.compile(dynamic=True)  # ALBERT has only one
    model = device.wrap(reader)  # the reader itself; under torchrun, torch's DDP around it
    batches = sample_batches(tasks.train, s.batch_size, seed=f"{s.seed} {phase}")
    batches = islice(batches, state.step, None)

    # Lines 3 and 12: "repeat until convergence" is a fixed number of steps here. The first time
    # round takes none: it only does what is due beforehand, such as the first training of D.
    for step in range(state.step, steps + 1):
        if step > state.step:
            # Lines 4 to 6: the reader learns. D is frozen outside its own turn, and the student
            # only within it. The batch goes through in groups that fit the memory.
            model.train()  # dropout on
            examples = next(batches)
            mine, weight = device.share(examples)  # in one process: all, and 1 / their number
            device.vary_dropout(s.seed, phase, step)  # in one process: nothing
            groups = list(micro_batches(mine, hardware))
            losses: dict[str, Any] = defaultdict(float)
            for group in groups:
                device.exchange_gradients(model, group is groups[-1])  # for DDP: once a step
                batch = Batch(group, hardware)
                with hardware.autocast():
                    logits, features = model(batch)  # forward: (B, U) and (B, U, F)
                loss, terms = objective(batch, logits, features), {}  # Eq. 3 or 4
                if teacher:
                    afl = afl_loss(D(features))  # Eq. 6
                    pkd = kd_loss(logits, teacher.logits(batch), s.temperature)  # Eq. 7
                    terms = {"stu": loss, "afl": afl, "pkd": pkd}
                    loss = loss + s.alpha * afl + s.beta * pkd  # Eq. 8
                share = weight * len(group)  # so that the parts' gradients add up to the batch's
                scaler.scale(loss * share).backward()  # backward
                for name, term in {"loss": loss, **terms}.items():
                    losses[name] += term.detach() * share

            lr = s.lr * schedule(step, steps, s.warmup)
            for parameters in optimizer.param_groups:
                parameters["lr"] = lr * parameters.get("boost", 1.0)
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(reader.parameters(), 1.0)  # clip
            scaler.step(optimizer)  # step
            scaler.update()
            optimizer.zero_grad()
            state.step = step
            run.log_step(system, step, lr, sum(example.tokens for example in examples), losses)

        # Evaluate, keep the best, save, stop.
        due = step in evaluations[len(state.scores) :]  # those that are not yet done
        if due and (dev := STOP.none_if_stopped(predict, reader, tasks.scored["dev"], hardware)):
            state.scores.append(dev.accuracy)
            run.log_score(system, step, dev)
            if dev.accuracy == max(state.scores):
                state.best_step, state.best_probabilities = step, dev.probabilities
        stopping = STOP.asked()
        if due or stopping:
            run.save_state(system, changing)  # what --resume goes on from
        if step == state.best_step:
            run.save_best(system, reader, tasks)  # the checkpoint: RUN/best, RUN/teacher, …
        if stopping:
            raise KeyboardInterrupt

        # Lines 7 to 11: every k batches it is D's turn. At step 0, this is line 1's training of D.
        if teacher and step % k == 0 and step < steps:
            real, fake = teacher.sample_features(reader, s.disc_samples, f"{s.seed} {step}")
            before = D.accuracy(real, fake)
            D.learn(real, fake, s.batch_size, s.disc_passes)  # Eq. 5
            run.log_discriminator(step, before, D.accuracy(real, fake))

    return run.load_best(system, reader, tasks)


def score(run: Run, system: str, reader: Reader, tasks: Tasks) -> None:
    """Once all choices are made: the target's test split, and the other sets' splits."""
    for split, examples in tasks.scored.items():
        if split != "dev":
            run.answers[system][split] = predict(reader, examples, run.hardware)


# ---- The two papers' recipes, and one of ours


def multitask(run: Run) -> None:
    """Wan (2020). Every weight is shared; the tasks differ only in the batches that they supply."""
    tasks = run.lay_out("passage")  # every question, through the head's Layout (data.py)
    reader = run.new_reader()  # a Reader (model.py), from the pretrained encoder
    fit(run, "multitask", reader, tasks)
    score(run, "multitask", reader, tasks)


def mskdts(run: Run) -> None:
    """Yu et al. (2021), Algorithm 1, and a control that the paper lacks."""
    evidence, documents = run.lay_out("evidence"), run.lay_out("passage")

    # Line 1: train the teacher (Eq. 3) and the student (Eq. 4). D follows, inside the third `fit`.
    teacher = fit(run, "teacher", run.new_reader(), evidence)
    student = fit(run, "student", run.new_reader(), documents)

    # Line 2: the teacher is frozen, so it need read each question only once.
    cache = TeacherCache(teacher, evidence.all_train, documents.all_train, run.hardware)

    # Lines 3 to 12: the student trains again, and now imitates the teacher.
    distilled = fit(run, "distilled", deepcopy(student), documents, phase=2, teacher=cache)

    # The distilled student has now trained twice as long as the student. The control gets the
    # same start, batches and steps with no teacher: what it gains is no credit to distillation.
    control = fit(run, "control", deepcopy(student), documents, phase=2)

    score(run, "teacher", teacher, evidence)
    for system, reader in {"student": student, "distilled": distilled, "control": control}.items():
        score(run, system, reader, documents)


def improved(run: Run) -> None:
    """`--recipe improved`: select, then read. A student's hard task is to find the evidence.

    So a cheap scorer (nanomrc/selector.py) picks the likeliest sentences of each document, and
    the distilled student, which starts from the teacher's weights, reads only those.
    """
    evidence, documents, selection = map(run.lay_out, ["evidence", "passage", "selection"])
    teacher = fit(run, "teacher", run.new_reader(), evidence)
    student = fit(run, "student", run.new_reader(), documents)
    cache = TeacherCache(teacher, evidence.all_train, selection.all_train, run.hardware)
    distilled = fit(run, "distilled", deepcopy(teacher), selection, phase=2, teacher=cache)
    control = fit(run, "control", deepcopy(student), documents, phase=2)

    score(run, "teacher", teacher, evidence)
    score(run, "student", student, documents)
    score(run, "distilled", distilled, selection)
    score(run, "control", control, documents)


def prepare(argv: list[str]) -> Run | None:
    """From flags to a run that is ready to train, or None if they resume a finished one."""
    settings = cli.train_settings(argv, PRESETS)
    if Run.has_finished(settings):
        return None
    sets = load_for_training(settings)  # all of the data is checked before any model
    layout = checkpoint.pretrained_layout(settings)
    config = Config.from_pretrained(settings.model)
    hardware = device.detect(settings.device, settings.precision, settings.micro_tokens, config)
    print(f"{settings.mode}, {settings.preset} preset: {settings.model} on {hardware}")
    return Run(settings, hardware, layout, select(sets, layout, settings))


@one_line_errors()
@device.together()  # under torchrun, join the other processes
def main(argv: list[str] | None = None) -> None:
    if run := prepare(sys.argv[1:] if argv is None else argv):
        with run:
            if run.settings.mode == "multitask":
                multitask(run)
            elif run.settings.recipe == "improved":
                improved(run)
            else:
                mskdts(run)
            report.write(run)
        report.show(run)


if __name__ == "__main__":
    main()
