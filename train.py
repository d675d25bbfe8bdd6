"""Fine-tune ALBERT for multiple-choice reading comprehension, by either paper's recipe."""

from nanomrc.errors import InputError, exit_on_ctrl_c, one_line_errors

if __name__ == "__main__":
    exit_on_ctrl_c(True)  # importing torch takes seconds, and Ctrl-C there would show a traceback

import math
import shlex
import sys
from collections import defaultdict
from copy import deepcopy
from dataclasses import asdict, dataclass, fields, replace
from itertools import islice
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import model
from albert import Config
from data import Batch, Example, Layout, Tasks, count_tokens, micro_batches, sample_batches
from distill import Discriminator, FrozenTeacher, afl_loss, kd_loss
from eval import predict
from model import HEADS, Reader
from nanomrc import device, flags, parallel
from nanomrc.device import Hardware
from nanomrc.flags import Length, flag, preset_only
from nanomrc.runs import checkpoint, earlier, record
from nanomrc.runs.request import Request, requests
from nanomrc.runs.run import Run
from nanomrc.runs.watcher import Watcher
from nanomrc.sets import sources, splits, toy
from nanomrc.sets.columns import Hints
from nanomrc.sets.folders import SPLITS
from nanomrc.sets.sources import Corpus
from nanomrc.sets.splits import Caps
from nanomrc.show import report, results
from nanomrc.show.scores import Answers
from nanomrc.terminal import say
from nanomrc.text.selector import Selector

# ---- The settings. Every field is a flag, and its default is that of `python train.py`.


@dataclass(frozen=True)
class Settings(flags.FileFlags, flags.HardwareFlags):
    """Fine-tune ALBERT for multiple-choice reading comprehension.

    --mode and --preset change the defaults, as PRESETS in train.py shows. Any flag that you pass
    overrides them.
    """

    mode: str = flag(
        "multitask",
        "multitask: one reader for several sets at once; mskdts: distil a teacher that reads the "
        "evidence into a student that reads the document",
        section="what to run",
    )
    preset: str = flag(
        "quick",
        "quick: generated questions, in minutes; tiny: a two-layer encoder on real text, to try "
        "ideas; fast: ALBERT on real dialogues; strong: the same with RACE, in hours; paper: the "
        "papers' settings, for a GPU",
    )
    model: str = flag(
        "albert/albert-base-v2", "an ALBERT or BERT: a Hugging Face name, or a folder"
    )
    init: str | None = flag(None, "start from this trained reader, head and all", metavar="READER")
    head: str = flag(
        "duma",
        "duma: co-attention; cls: the [CLS] baseline; opt: the [OPT] states; one-pass: duma, with "
        "a passage encoded once for all options",
        choices=HEADS,
    )
    duma_layers: int = flag(1, "layers of co-attention", least=1, below=100)
    out: str | None = flag(None, "a new or empty folder (default: runs/MODE-DATE-TIME)")
    resume: str | bool = flag(
        False,
        "go on with the stopped run in FOLDER, or in --out; flags left out are the run's own",
        nargs="?",
        const=True,
        metavar="FOLDER",
    )
    seed: int = flag(0, "several get a run folder each", nargs="+", least=0, below=2**32)

    data: list[str] = flag(
        ["toy-places", "toy-purchases"],
        "dream, race or multirc, which are downloaded; a folder or archive with train and dev "
        "files; or one file, which is split. The first is the target (default: generated sets)",
        metavar="SET",
        section="data",
    )
    max_train: int | None = flag(None, "most training questions of each set; 0 for all", least=0)
    max_eval: int | None = flag(None, "most questions of each scored split; 0 for all", least=0)
    max_passage: int | None = flag(None, "drop passages of more tokens; 0 for none", least=0)
    public_train: int = preset_only(400)  # --max-train for a public set, unless that is given,
    public_eval: int = preset_only(200)  # and --max-eval
    prefer_passage: int = preset_only(64)  # under a cap, train first on passages this short
    max_len: int | None = flag(None, "most tokens in a sequence (default: 512)", least=8)
    no_test: bool = flag(False, "leave the test splits unscored, as when tuning")

    steps: int | None = flag(None, "in each phase", least=1, action=Length, section="training")
    epochs: float | None = flag(1, "in each phase", least=1e-12, below=1e9, action=Length)
    batch_size: int = flag(8, "questions in a step, however many passes they take", least=1)
    lr: float = flag(3e-5, "the reader's peak learning rate", least=0)
    warmup: float = flag(0.1, "share of the steps in which it rises", least=0, below=1)
    weight_decay: float = flag(0.01, "AdamW's, for the reader's matrices", least=0)
    dropout: float | None = flag(None, "override every dropout", least=0, below=1)
    head_boost: float = preset_only(1.0)  # the head's learning rate, over the encoder's
    zero_classifier: bool = preset_only(False)  # start with no opinion, and not a random one
    eval_every: int | None = flag(None, "steps between scores on dev (default: 2 a phase)", least=1)
    activation_checkpointing: bool = flag(False, "save memory: compute layers twice")
    compile: bool = flag(False, "torch.compile the encoder's layer; for long GPU runs")

    recipe: str = flag(
        "paper",
        "paper: Yu et al.'s; improved: the distilled student starts from the teacher's weights, "
        "and reads only the sentences that it takes for evidence",
        choices=["paper", "improved"],
        section="for --mode mskdts",
    )
    reuse: str | None = flag(None, "take its teacher, student and control", metavar="RUN")
    alpha: float = flag(0.5, "α, the weight of AFL, which matches the teacher's features", least=0)
    beta: float = flag(20.0, "β, the weight of PKD, which matches its probabilities", least=0)
    temperature: float = flag(2.0, "Ω, which softens both predictions in PKD", least=1e-12)
    refresh_every: int | None = flag(
        None, "k, the steps between two turns of the discriminator (default: 4 a phase)", least=1
    )
    # The discriminator sees far fewer questions than in the paper, so it sees each several times.
    disc_samples: int = flag(64, "questions in each turn of the discriminator", least=1)
    disc_lr: float = preset_only(2e-5)
    disc_passes: int = preset_only(5)


# The settings that only the distilled student depends on, so that --reuse lets them differ.
DISTILLATION = ["recipe", "reuse", "alpha", "beta", "temperature", "refresh_every"]
DISTILLATION += ["disc_samples", "disc_lr", "disc_passes"]

# For each --mode and --preset, all that it changes from the defaults above.
PRESETS: dict[tuple[str, str], dict[str, Any]] = {
    ("multitask", "quick"): {},
    ("multitask", "tiny"): dict(
        model="cross-encoder/ms-marco-TinyBERT-L2-v2",  # two layers, for trying ideas on whole sets
        data=["dream"],
        head="one-pass",
        public_train=0,
        public_eval=0,
        batch_size=16,
        lr=2e-4,  # so small an encoder needs a high one
        dropout=0.0,
    ),
    ("multitask", "fast"): dict(
        data=["dream"],
        head="one-pass",  # time goes with tokens, so encode a passage once for all options,
        public_train=3600,  # and take the shortest
        prefer_passage=80,
        public_eval=400,
        batch_size=16,
        lr=2e-5,  # at 3e-5, some seeds stall
        dropout=0.0,
        head_boost=10.0,  # the head is new, and has few steps to learn in
        zero_classifier=True,
        eval_every=1000,  # only at the end
    ),
    ("multitask", "strong"): dict(
        data=["dream", "race"],  # Wan's two sets
        head="one-pass",
        public_train=6400,  # all of DREAM, and as much of RACE: its shortest passages
        prefer_passage=80,
        public_eval=2100,  # all of DREAM's dev and test
        batch_size=16,
        epochs=2,
        lr=2e-5,
        dropout=0.0,
        head_boost=10.0,
        zero_classifier=True,
    ),
    ("multitask", "paper"): dict(  # Wan, section 3
        model="albert/albert-xxlarge-v2",
        data=["dream", "race"],
        public_train=0,
        public_eval=0,
        prefer_passage=0,
        batch_size=24,
        epochs=5,
        lr=1e-5,
        eval_every=1000,  # and 100 for one set alone: see `settings_for`
    ),
    ("mskdts", "quick"): dict(
        data=["toy-moods"],
        head="opt",
        public_train=800,
        prefer_passage=160,
        lr=1.5e-5,  # at 3e-5, noisy labels now and then make ALBERT collapse to chance
    ),
    ("mskdts", "tiny"): dict(
        model="cross-encoder/ms-marco-TinyBERT-L2-v2",
        data=["multirc"],
        head="opt",
        public_train=0,
        public_eval=0,
        lr=2e-4,
        disc_lr=2e-4,
        dropout=0.0,
    ),
    ("mskdts", "paper"): dict(  # Yu et al. They name no decay or warm-up, so those are Wan's.
        model="voidful/albert_chinese_base",
        data=[],  # ReCO, which has to be fetched by hand
        head="opt",
        public_train=0,
        public_eval=0,
        prefer_passage=0,
        batch_size=4,
        epochs=2,  # the paper says "until convergence"
        lr=2e-5,
        eval_every=3000,
        refresh_every=3000,
        disc_samples=10_000,
        disc_passes=1,
    ),
}


def settings_for(**chosen: Any) -> Settings:
    """The defaults, then the preset's values, and then those that are `chosen`."""
    mode = chosen.get("mode", Settings.mode)
    preset = chosen.get("preset", Settings.preset)
    if (mode, preset) not in PRESETS:
        known = ", ".join(" ".join(row) for row in PRESETS)
        raise InputError(f"--mode {mode} has no --preset {preset}; we have {known}")
    values = dict(PRESETS[mode, preset])
    if (mode, preset) == ("multitask", "paper") and len(chosen.get("data", [])) == 1:
        values["eval_every"] = 100
    s = Settings(**values | chosen)
    if not s.data:
        raise InputError(f"--preset {preset} needs --data for {mode}: a folder with ReCO, for one")
    return s


# ---- The training loop


def fit(
    s: Settings,
    reader: Reader,
    tasks: Tasks,
    hardware: Hardware,
    watcher: Watcher | None = None,  # a run's watcher keeps the log and the checkpoints
    phase: int = 1,  # readers of one phase get the same batches and dropout masks
    teacher: FrozenTeacher | None = None,  # with one, this is lines 3 to 12 of Algorithm 1
) -> Reader:
    """Train `reader`, and leave it with the weights that did best on dev."""
    watcher = watcher or Watcher()
    steps = count_steps(s, tasks)
    evaluations = evaluation_steps(s, tasks, phase)
    k = s.refresh_every or math.ceil(steps / 4)

    optimizer = adamw(reader, s.weight_decay, s.head_boost)
    scaler = hardware.scaler()  # it does nothing, except in fp16
    D = new_discriminator(s, reader, hardware) if teacher else None
    torch.manual_seed(s.seed + phase)
    parts = [optimizer, scaler, D, D.optimizer] if D else [optimizer, scaler]
    progress = watcher.begin(steps, reader, parts)
    batches = sample_batches(tasks.train, s.batch_size, seed=f"{s.seed} {phase}")
    batches = islice(batches, progress.step, None)  # that is step 0, unless the run is resumed
    if s.compile:
        for layer in reader.encoder.layers:  # ALBERT has only one
            layer.compile(dynamic=True)
    if progress.step in evaluations and progress.scored_step < progress.step:
        evaluate(reader, tasks.scored["dev"], hardware, watcher)

    for step in range(progress.step, steps):  # lines 3 and 12, where the paper awaits convergence
        if teacher and D and step % k == 0:  # lines 7 to 11. At step 0, it is line 1's training.
            train_discriminator(s, D, teacher, reader, watcher)

        # Lines 4 to 6: D is frozen, and the reader learns from one batch.
        reader.train()
        examples = next(batches)
        parallel.seed_my_dropout(s.seed, phase, step + 1)
        my_share = parallel.my_share(examples)  # in one process, all of them
        for group in micro_batches(my_share, hardware):
            batch = Batch(group, hardware)
            with hardware.autocast():
                logits, features = reader(batch)  # (B, U), (B, U, F)
            terms = loss_terms(s, batch, logits, features, teacher, D)
            loss = torch.stack([weight * value for weight, value in terms.values()]).sum()
            share = len(group) / len(examples)  # the groups' shares add up to 1
            scaler.scale(loss * share).backward()
            watcher.add_losses(loss, terms, share)
        parallel.add_up_gradients(reader)

        lr = s.lr * schedule(step + 1, steps, s.warmup)
        for parameters in optimizer.param_groups:
            parameters["lr"] = lr * parameters.get("boost", 1.0)
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(reader.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()

        progress.step = step + 1
        watcher.stepped(lr, count_tokens(examples))
        if progress.step in evaluations:
            evaluate(reader, tasks.scored["dev"], hardware, watcher)

    if progress.best_weights:
        reader.load_state_dict(progress.best_weights)
    watcher.end()
    return reader


def loss_terms(
    s: Settings,
    batch: Batch,
    logits: Tensor,  # (B, U)
    features: Tensor,  # (B, U, F)
    teacher: FrozenTeacher | None,  # these two only when distilling
    D: Discriminator | None,
) -> dict[str, tuple[float, Tensor]]:
    """Each term's weight and value. One that you add here is trained on, logged and drawn."""
    terms = {"stu": (1.0, F.cross_entropy(logits, batch.answers))}  # Eq. 3 and 4
    if teacher and D:  # Eq. 8
        targets = teacher.logits(batch)
        terms["afl"] = s.alpha, afl_loss(D(features))  # Eq. 6
        terms["pkd"] = s.beta, kd_loss(logits, targets, s.temperature)  # Eq. 7
        # With no weight, this is only logged. It is the least that PKD could be.
        terms["teacher_entropy"] = 0.0, kd_loss(targets, targets, s.temperature)
    return terms


def train_discriminator(
    s: Settings, D: Discriminator, teacher: FrozenTeacher, student: Reader, watcher: Watcher
) -> None:
    """D's turn: it learns to tell the teacher's features from the student's, on a fresh sample."""
    sample = teacher.sample(s.disc_samples, seed=f"{s.seed} {watcher.progress.step}")
    of_teacher, of_student = teacher.features(student, sample)
    on_dev = teacher.features(student, teacher.held_out)
    before = D.accuracy(*on_dev)
    D.learn(of_teacher, of_student, s.batch_size, s.disc_passes)  # Eq. 5
    watcher.discriminator(before, D.accuracy(*on_dev))


def evaluate(reader: Reader, dev: list[Example], hardware: Hardware, watcher: Watcher) -> None:
    """Score dev, and keep a copy of the weights if they are the best so far."""
    with watcher.scoring():
        answers = predict(reader, dev, hardware)
    progress = watcher.progress
    progress.scores.append(answers.accuracy)
    progress.scored_step = progress.step
    if answers.accuracy == max(progress.scores):
        progress.best_step = progress.step
        progress.best_probabilities = answers.probabilities
        progress.best_weights = deepcopy(reader.state_dict())
    watcher.scored(answers)


def count_steps(s: Settings, tasks: Tasks) -> int:
    in_epoch = sum(math.ceil(len(task) / s.batch_size) for task in tasks.train)
    return s.steps or math.ceil((s.epochs or 1) * in_epoch)


def evaluation_steps(s: Settings, tasks: Tasks, phase: int) -> set[int]:
    if "dev" not in tasks.scored:
        return set()
    steps = count_steps(s, tasks)
    every = s.eval_every or math.ceil(steps / 2)
    first = 0 if s.init and phase == 1 else every  # a trained reader may be best as it comes
    return {*range(first, steps, every), steps}


def schedule(step: int, steps: int, warmup: float) -> float:
    """The share of the learning rate at step 1, 2, …: up to 1, and then down towards zero."""
    peak = max(1, math.ceil(round(steps * warmup, 6)))
    return min(step / peak, (steps + 1 - step) / (steps + 1 - peak))


def adamw(reader: Reader, weight_decay: float, head_boost: float) -> torch.optim.AdamW:
    """Weight decay is for the matrices, not for biases and LayerNorm's gains."""
    alike = defaultdict(list)
    for name, parameter in reader.named_parameters():
        is_matrix = parameter.dim() > 1
        boost = 1.0 if name.startswith("encoder.") else head_boost
        alike[is_matrix, boost].append(parameter)
    groups = []
    for (is_matrix, boost), parameters in alike.items():
        decay = weight_decay if is_matrix else 0.0
        groups.append({"params": parameters, "weight_decay": decay, "boost": boost})
    return torch.optim.AdamW(groups, fused=True)


def new_discriminator(s: Settings, reader: Reader, hardware: Hardware) -> Discriminator:
    torch.manual_seed(s.seed)
    width = reader.classifier.in_features
    return Discriminator(width, reader.encoder.config.hidden_size, s.disc_lr, hardware.device)


def first_reader(s: Settings, hardware: Hardware) -> Reader:
    """The encoder of --model under a new head; or, with --init, a trained reader whole."""
    torch.manual_seed(s.seed)
    own = {name: getattr(s, name) for name in model.head_settings()[s.head]}
    reader = model.new_reader(s.model, s.head, s.dropout, **own)
    if s.zero_classifier:
        nn.init.zeros_(reader.classifier.weight)
    if s.init:
        model.restore(s.model, reader)
    if s.activation_checkpointing:
        device.check_recomputing(hardware.device, reader.encoder.config)
        reader.encoder.recompute = True
    return reader.to(hardware.device)


# ---- The two papers' recipes. Each gives its systems, with the questions as they read them.

Systems = dict[str, tuple[Reader, Tasks]]


def multitask(
    s: Settings, sets: list[Corpus], layout: Layout, hardware: Hardware, run: Run
) -> Systems:
    """Wan (2020). Every weight is shared; the tasks differ only in the batches that they supply."""
    tasks = lay_out(sets, layout)
    watcher = run.watch("multitask", "one reader for all of the sets", layout, is_result=True)
    reader = fit(s, first_reader(s, hardware), tasks, hardware, watcher)
    return {"multitask": (reader, tasks)}


def mskdts(
    s: Settings, sets: list[Corpus], layout: Layout, hardware: Hardware, run: Run
) -> Systems:
    """Yu et al. (2021), Algorithm 1, and a control that the paper lacks."""
    evidence = lay_out(sets, replace(layout, reads="evidence"))
    documents = lay_out(sets, layout)

    # Line 1: train the teacher (Eq. 3) and the student (Eq. 4). D follows, inside the third `fit`.
    watcher = run.watch("teacher", "reads only the sentences that hold the answer", evidence.layout)
    teacher = fit(s, first_reader(s, hardware), evidence, hardware, watcher)
    watcher = run.watch("student", "reads the whole document", layout)
    student = fit(s, first_reader(s, hardware), documents, hardware, watcher)

    start, texts = student, documents
    if s.recipe == "improved":
        # Ours. A student's hard task is to find the evidence, so a cheap scorer picks each
        # document's likeliest sentences, and a copy of the teacher learns to read only those.
        selector = Selector.learn([e.question for e in documents.all_train], layout.tokenize)
        start, texts = teacher, lay_out(sets, replace(layout, selector=selector))

    # Line 2: the teacher is frozen, so it need read each question only once.
    frozen = FrozenTeacher(teacher, evidence, texts, hardware)

    # Lines 3 to 12: the student trains again, and now imitates the teacher.
    about = "the student, trained again to match the teacher's probabilities (the loss called PKD)"
    about += " and to have features that a discriminator takes for the teacher's (AFL)"
    watcher = run.watch("distilled", about, texts.layout, is_result=True)
    distilled = fit(s, deepcopy(start), texts, hardware, watcher, phase=2, teacher=frozen)

    # The distilled student has now trained twice as long as the student. The control gets the
    # same start, batches and steps with no teacher: what it gains is no credit to distillation.
    watcher = run.watch("control", "the student, trained again for as long with no teacher", layout)
    control = fit(s, deepcopy(student), documents, hardware, watcher, phase=2)

    return {
        "teacher": (teacher, evidence),
        "student": (student, documents),
        "distilled": (distilled, texts),
        "control": (control, documents),
    }


# To add a recipe, write its function above, and give it a row here and in PRESETS.
RECIPES = {"multitask": multitask, "mskdts": mskdts}


def lay_out(sets: list[Corpus], layout: Layout) -> Tasks:
    scored = {key: corpus.splits[split] for key, (corpus, split) in splits.scored(sets).items()}
    return Tasks(layout, [corpus.splits["train"] for corpus in sets], scored)


# ---- From the flags to a finished run


def first_layout(s: Settings) -> Layout:
    if s.init:
        return replace(model.saved_layout(model.find(s.model, s.head), s.max_len), reads="passage")
    return model.new_layout(s.model, s.head, s.max_len)


def prepare(s: Settings, like: dict | None = None) -> tuple[list[Corpus], Layout]:
    """The questions and their layout. `like` is the record of an earlier run to go with."""
    hints = Hints(s.encoding, s.columns, s.answers_from, s.document)
    wanted = ["train", "dev"] if s.no_test else SPLITS
    sets = [sources.load(source, wanted, hints) for source in s.data]  # before any model
    layout = first_layout(s)
    given = Caps(s.max_train, s.max_eval, s.max_passage)
    public = Caps(s.public_train, s.public_eval)
    chooser = splits.Chooser(layout.tokenizer.encode, given, public, s.prefer_passage, s.no_test)
    trained = checkpoint.trained_on(s.model)
    if like and record.rules_of(like) < 5:
        return earlier.choose(sets, chooser, s.seed, trained, like), layout

    sets = sources.joined(sets)
    if splits.has_bad_rows(sets):  # then name those that the layout refuses too, all at once
        splits.refuse_bad_rows(sets, layout.asked)
    sets = chooser.choose(sets, s.seed, trained)
    splits.refuse_bad_rows(sets, layout.asked)
    for corpus in sets:
        layout.widen_window(corpus.splits["train"])
    return sets, layout


def score(sets: list[Corpus], systems: Systems, hardware: Hardware, run: Run) -> results.Outcome:
    """Once all choices are made: the target's test split, and the other sets' splits."""
    outcome = results.Outcome(sets)
    for system, (reader, tasks) in systems.items():
        answers = outcome.answers[system] = {}
        on_dev = run.state.progress[system].best_probabilities  # none if the system was reused
        for split, examples in tasks.scored.items():
            if split == "dev" and on_dev:
                answers[split] = Answers([example.question for example in examples], on_dev)
            else:
                answers[split] = predict(reader, examples, hardware)
        if len(systems) > 1:  # for a picture in the report
            outputs = model.read(reader, tasks.scored["dev"][:40], hardware)
            outcome.features[system] = torch.cat([features for _, features in outputs])
        reads, counts = count_cuts(sets, tasks)
        outcome.cuts[reads] = counts
    return outcome


def count_cuts(sets: list[Corpus], tasks: Tasks) -> tuple[str, dict[str, dict[str, int]]]:
    """What a reader reads, and for each split how often that was too long to read whole."""
    layout = tasks.layout
    reads = "selection" if layout.selector and layout.reads == "passage" else layout.reads
    names = ["train"] + [f"{corpus.name}/train" for corpus in sets[1:]]
    counts = {}
    for split, examples in (dict(zip(names, tasks.train)) | tasks.scored).items():
        cut = [(example.question, example.passage_ids) for example in examples if example.window]
        counts[split] = results.count_cuts(len(examples), cut, layout.tokenize, reads)
    return reads, counts


def settings_of(request: Request) -> Settings:
    """The preset's, then a resumed run's own, and then the flags."""
    given = request.given | checkpoint.settings_from(request.given, model.find)
    chosen = request.saved_settings(given) | given
    return settings_for(**{f.name: chosen[f.name] for f in fields(Settings) if f.name in chosen})


def train(request: Request, command: str) -> None:
    s = settings_of(request)
    if request.is_finished:
        if request.names_files:
            sets, _ = prepare(s, request.began)
            request.check_content(s.model, sets)
        say(f"{s.out}: this run has already finished; see results.json.")
        return

    if s.mode == "multitask":
        flags.warn_idle(request.given, DISTILLATION, "in --mode multitask")
        s = replace(s, reuse=None)
    if s.duma_layers > 1 and "duma_layers" not in model.head_settings()[s.head]:
        flags.warn_idle(request.given, ["duma_layers"], f"with --head {s.head}")

    like = request.goes_with(s.reuse, s.seed)
    sets, layout = prepare(s, like)
    request.check_content(s.model, sets)
    for corpus in sets:
        if s.mode == "mskdts":
            splits.check_evidence(corpus)
        if corpus.source in toy.SPOILED:
            say(toy.shortcut(corpus.source))

    hardware = device.detect(s.device, s.precision, s.micro_tokens, Config.from_pretrained(s.model))
    trained = checkpoint.trained_on(s.model) | splits.trained_on(sets)
    facts = record.make(command, asdict(s), sets, trained, hardware, like)
    reused = request.reusable(facts, sets, may_differ=DISTILLATION)
    say(f"{s.mode}, {s.preset} preset, seed {s.seed}: {s.model} on {hardware}")
    with Run(request, facts, sets[0].splits["dev"], model.save, model.restore) as run:
        if reused:
            run.reuse(reused)
        systems = RECIPES[s.mode](s, sets, layout, hardware, run)
        outcome = score(sets, systems, hardware, run)
        results.write(run, outcome)
        report.write(run, outcome)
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
