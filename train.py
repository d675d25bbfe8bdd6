"""Fine-tune ALBERT for multiple-choice reading comprehension, by either paper's recipe."""

import math
import sys
from collections.abc import Callable
from copy import deepcopy
from itertools import islice

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import tqdm

import parallel
import results
import resume
from data import Batch, Example, micro_batches, sample_batches
from distill import Discriminator, TeacherCache, afl_loss, kd_loss
from errors import one_line_errors
from eval import answer
from flags import parse_flags
from hardware import Hardware
from model import Reader
from packing import send
from progress import Progress
from runs import Run
from tasks import Tasks, phase_steps, refresh_interval

# ---- The training loop

# From a batch, its logits and its features to named means over its questions. The one called
# "loss" is minimised; the others are only logged.
Objective = Callable[[Batch, Tensor, Tensor], dict[str, Tensor]]


def cross_entropy(batch: Batch, logits: Tensor, features: Tensor) -> dict[str, Tensor]:
    answers = send([example.question.answer for example in batch.examples], logits.device)
    return {"loss": F.cross_entropy(logits, answers)}


def schedule(step: int, steps: int) -> float:
    """The share of the learning rate at step 1, 2, …: up for the first tenth, then down to zero."""
    warm_up = math.ceil(steps / 10)
    return min(step / warm_up, (steps + 1 - step) / (steps + 1 - warm_up))


def adamw(reader: Reader) -> torch.optim.AdamW:
    """Weight decay is for the matrices, not for biases and LayerNorm's gains."""
    groups = [
        {"params": [p for p in reader.parameters() if p.dim() > 1], "weight_decay": 0.01},
        {"params": [p for p in reader.parameters() if p.dim() == 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, fused=True)


def train_step(
    model: nn.Module,
    examples: list[Example],
    objective: Objective,
    optimizer: torch.optim.Optimizer,
    scaler: torch.amp.GradScaler,
    machine: Hardware,
) -> dict[str, float]:
    """Forward, backward, clip, step. The batch goes through in parts that fit the memory."""
    model.train()
    losses: dict[str, Tensor] = {}
    examples, weight = parallel.share(examples)  # alone: all of them, and 1 / their number
    parts = micro_batches(examples, machine.micro_tokens, machine.device)
    for batch in parallel.accumulating(model, parts):
        with machine.autocast():
            logits, features = model(batch)
        terms = objective(batch, logits, features)
        share = weight * len(batch.examples)  # so the gradients add up to the batch's
        scaler.scale(terms["loss"] * share).backward()
        for name, term in terms.items():
            losses[name] = losses.get(name, 0.0) + term.detach() * share
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    return parallel.means(losses)


def fit(
    run: Run,
    system: str,
    reader: Reader,
    tasks: Tasks,
    phase: int = 1,
    objective: Objective = cross_entropy,
    before_step: Callable[[int], None] = lambda step: None,
    also_trained: tuple[object, ...] = (),
) -> Reader:
    """Train `reader`, and leave it with the weights that did best on the target's dev split.

    Systems with the same `phase` get the same batches and the same dropout masks. `before_step`
    is told how many steps have been taken, and `also_trained` is whatever it changes.
    """
    args, machine = run.args, run.hardware
    steps = phase_steps(args, tasks)
    eval_every = args.eval_every or math.ceil(steps / 2)
    evaluations = [*range(eval_every, steps, eval_every), steps]
    torch.manual_seed(args.seed + phase)
    optimizer, scaler = adamw(reader), machine.scaler()
    progress = Progress(run, system, reader, tasks, optimizer, scaler, *also_trained)
    done = progress.record  # nothing, unless the run is resumed
    model = parallel.wrap(reader)  # the reader itself, unless torchrun started several processes
    batches = sample_batches(tasks.train, args.batch_size, seed=f"{args.seed} {phase}")
    batches = islice(batches, done.step, None)

    bar = tqdm(desc=system, total=steps, initial=done.step, unit="step", smoothing=0)
    with bar, progress.saved_if_stopped():
        for evaluation in evaluations[len(done.scores) :]:
            for step in range(done.step + 1, evaluation + 1):
                examples, lr = next(batches), args.lr * schedule(step, steps)
                for group in optimizer.param_groups:
                    group["lr"] = lr
                with progress.whole_step():
                    before_step(step - 1)
                    losses = train_step(model, examples, objective, optimizer, scaler, machine)
                    progress.log(lr=lr, tokens=sum(e.tokens for e in examples), **losses)
                bar.set_postfix(loss=f"{losses['loss']:.3f}", refresh=False)
                bar.update()
            progress.keep_if_best(answer(reader, tasks.scored["dev"], machine))
    return progress.load_best()


def score(run: Run, system: str, reader: Reader, tasks: Tasks) -> None:
    """Once all choices are made: the target's test split, and the other sets' splits."""
    for split, examples in tasks.scored.items():
        if split != "dev":
            run.record(system, split, answer(reader, examples, run.hardware))


# ---- The two recipes


def multitask(run: Run) -> None:
    """Wan (2020). Every weight is shared; the tasks differ only in the batches that they supply."""
    tasks = run.lay_out("passage")
    reader = fit(run, "multitask", run.pretrained_reader(), tasks)
    score(run, "multitask", reader, tasks)


def mskdts(run: Run) -> None:
    """Yu et al. (2021), Algorithm 1, and a control that the paper lacks."""
    evidence, documents = run.lay_out("evidence"), run.lay_out("passage")

    # Line 1: train the teacher (Eq. 3) and the student (Eq. 4).
    teacher = fit(run, "teacher", run.pretrained_reader(), evidence)
    student = fit(run, "student", run.pretrained_reader(), documents)

    # Line 2: the teacher is frozen, so it need read each question only once.
    cache = TeacherCache(teacher, evidence.all_train, documents.all_train, run.hardware)

    # Lines 3 to 12: the student trains again, and now imitates the teacher.
    distilled = distil(run, "distilled", deepcopy(student), documents, cache)

    # The distilled student has now trained twice as long as the student. The control gets the
    # same start, batches and steps with α = β = 0: what it gains is no credit to the teacher.
    control = fit(run, "control", deepcopy(student), documents, phase=2)

    score(run, "teacher", teacher, evidence)
    for system, reader in {"student": student, "distilled": distilled, "control": control}.items():
        score(run, system, reader, documents)


def distil(run: Run, system: str, student: Reader, tasks: Tasks, teacher: TeacherCache) -> Reader:
    """Algorithm 1's loop: the student and the discriminator D take turns to learn."""
    args, k = run.args, refresh_interval(run.args, tasks)
    torch.manual_seed(args.seed)
    widths = student.classifier.in_features, student.encoder.config.hidden_size
    D = Discriminator(*widths, args.disc_lr, run.hardware.device)

    def train_discriminator(step: int) -> None:
        """Lines 1 and 7 to 11: at the start and every k batches, D alone learns (Eq. 5)."""
        if step % k == 0:
            sample = teacher.sample_features(student, args.disc_samples, f"{args.seed} {step}")
            before = D.accuracy(*sample)
            D.fit(*sample, args.batch_size, args.disc_passes)
            run.log_discriminator(step, before, D.accuracy(*sample))

    def imitate(batch: Batch, logits: Tensor, features: Tensor) -> dict[str, Tensor]:
        """Lines 4 to 6: with D frozen, the student learns from labels, D and teacher."""
        stu = cross_entropy(batch, logits, features)["loss"]  # Eq. 4
        afl = afl_loss(D(features), batch.options)  # Eq. 6
        pkd = kd_loss(logits, teacher.logits(batch.examples), args.temperature)  # Eq. 7
        loss = stu + args.alpha * afl + args.beta * pkd  # Eq. 8
        return {"loss": loss, "stu": stu, "afl": afl, "pkd": pkd}

    return fit(run, system, student, tasks, 2, imitate, train_discriminator, (D, D.optimizer))


RECIPES = {"multitask": multitask, "mskdts": mskdts}


@one_line_errors()
@parallel.together()
def main(argv: list[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    args = parse_flags(argv)
    if resume.is_finished(args):
        return
    run = Run(args, command=[sys.argv[0], *argv])
    with run.stoppable():
        RECIPES[args.mode](run)
        results.write(run)
    results.show(run)


if __name__ == "__main__":
    main()
