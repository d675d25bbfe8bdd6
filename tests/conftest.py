import json
import random
import re
import signal
import string
from dataclasses import replace
from pathlib import Path

import pytest
import sentencepiece
import torch
import transformers

import model
import tokenizer
import train
from nanomrc.device import Hardware
from nanomrc.errors import InputError
from nanomrc.flags import parser_for
from nanomrc.question import Question
from nanomrc.sets import formats, toy
from nanomrc.sets.columns import Hints
from nanomrc.show import explain

torch.set_num_threads(1)  # tiny models gain nothing from more

CPU = Hardware(torch.device("cpu"), "fp32", 1000)
ROOT = Path(__file__).parents[1]
REAL_MODEL = "albert/albert-base-v2"
CHINESE_BERT, UNCASED_BERT = "google-bert/bert-base-chinese", "google-bert/bert-base-uncased"
REAL_MODELS = [REAL_MODEL, CHINESE_BERT, UNCASED_BERT]
REAL_DATA = Path(__file__).parents[2] / "shared" / "data"
needs_real_data = pytest.mark.skipif(not REAL_DATA.is_dir(), reason=f"no {REAL_DATA}")

MODES = ["multitask", "mskdts"]
COLOURS = ["red", "green"]
FILLER = ["It rained all morning.", "The bus was late.", "Everyone met at noon.", "A dog barked."]
CHINESE = "它是红绿蓝色的什么天下雨了。？"
MIXED = [  # different lengths and option counts, and an empty passage
    Question("a", "Anna found the soup dull.", "What?", ["dull", "lovely soup"], 0, "dull"),
    Question(
        "b", "It rained all morning. " * 5, "Where is Ben?", ["park", "the bank", "a"], 2, "a"
    ),
    Question("c", "", "Who bought a lamp?", ["Nina", "Mark", "Ben and Emma", "Oscar"], 1, "Mark"),
]
ALIKE = [replace(q, options=q.options[-2:], answer=1) for q in MIXED]  # they can share a batch


def settings(*flags):
    given = vars(parser_for(train.Settings).parse_args([str(flag) for flag in flags]))
    return train.settings_for(**given | {"seed": given.get("seed", [0])[0]})


def parse_all(content, file, encoding="utf-8", **flags):
    return formats.parse(content, file, Hints(encoding, **flags), set())


def parse(content, file, encoding="utf-8", **flags):
    """As `parse_all`, but the first row that is wrong is an error."""
    questions = parse_all(content, file, encoding, **flags)
    for q in questions:
        if q.problem:
            raise InputError(q.problem)
    return questions


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def results(run):
    return json.loads((run / "results.json").read_text())


def reference_model(kind=transformers.AlbertForPreTraining, **changes):
    torch.manual_seed(0)
    sizes = dict(
        vocab_size=256,
        embedding_size=16,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=128,
        initializer_range=0.1,
    )
    return kind(kind.config_class(**sizes | changes)).eval()


def new_reader(folder, head):
    torch.manual_seed(0)
    return model.new_reader(str(folder), head).eval()


def new_layout(vocabulary, head, max_len, reads="passage"):
    return model.HEADS[head][0](vocabulary, max_len, reads)


def random_texts(count):
    """Seeded jumbles of words, numbers, scripts, marks and things that do not show."""
    parts = ["the", "Soup", "unaffable", "1931,", "1,050", "3.5", "don't", "``", "''", "[sep]"]
    parts += [*"  \t\n\u00a0\u3000\u200b\u2028\0,.?$_éÉñßＡ１，。“”—…£😀我哦它かが한Ж", "e\u0301"]
    rng = random.Random(0)
    return ["".join(rng.choices(parts, k=rng.randrange(20))) for _ in range(count)]


def colour_rows(count, seed):
    """A task that a tiny random model can learn, and only by reading the passage."""
    rng = random.Random(seed)
    for _ in range(count):
        options, answer = rng.sample(COLOURS, 2), rng.randrange(2)
        evidence = f"It is {options[answer]}."
        # So that no two sets share a question, its seed is in the passage, as spaces of no width.
        passage = f"{evidence} {rng.choice(FILLER)}" + "\u200b" * (sum(str(seed).encode()) % 19)
        yield dict(
            passage=passage, question="What?", options=options, answer=answer, evidence=evidence
        )


@pytest.fixture(scope="session", autouse=True)
def can_draw():
    """Drawing takes longer than a tiny run, so only tests that ask for `pictures` do it."""
    real, explain.can_draw = explain.can_draw, lambda: False
    return real


@pytest.fixture
def pictures(can_draw, monkeypatch):
    monkeypatch.setattr(explain, "can_draw", can_draw)


@pytest.fixture
def signal_at_step(monkeypatch):
    """Send a signal in the nth step from now, over all phases. Gives a list of the steps taken."""

    def plan(nth, number=signal.SIGINT):
        steps, schedule = [], train.schedule

        def counted(step, *rest):
            steps.append(step)
            if len(steps) == nth:
                signal.raise_signal(number)
            return schedule(step, *rest)

        monkeypatch.setattr(train, "schedule", counted)
        return steps

    return plan


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A folder laid out like a published ALBERT, with random weights."""
    folder = tmp_path_factory.mktemp("tiny")
    lines = [
        f"{q.passage} {q.question}" for name in toy.BALANCED for q in toy.generate(name)["dev"]
    ]
    words = sorted(set(re.findall("[a-z]+", " ".join([*lines, *FILLER, "it red green"]).lower())))
    text = [f"{word} {word}. {word}? {word}," for word in words] * 20  # so that each is a piece
    text += ["in 1931, 1931, 1931,5 or 1931 , [ ] < > ' \" -"] * 100
    text += [" ".join(string.ascii_lowercase + string.digits)] * 20
    with (folder / "spiece.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(text),
            model_writer=file,
            vocab_size=256,
            hard_vocab_limit=False,
            character_coverage=1.0,
            split_by_unicode_script=False,
            split_by_number=False,
            pad_id=0,
            unk_id=1,
            bos_id=-1,
            eos_id=-1,
            control_symbols=["[CLS]", "[SEP]", "[MASK]"],
            num_threads=1,
            minloglevel=2,
        )
    reference_model().save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """The same for BERT, with a few Chinese characters in its vocabulary."""
    folder = tmp_path_factory.mktemp("tiny-bert")
    letters = [*string.ascii_lowercase, *string.digits, "é"]
    tokens = ["[PAD]", "[unused1]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "\u2028", *CHINESE]
    tokens += [*letters, *(f"##{c}" for c in letters), *".,?[]", "it", "is", *COLOURS, "##ish"]
    (folder / "vocab.txt").write_bytes("\n".join(tokens).encode() + b"\n")
    reference_model(transformers.BertForPreTraining).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tok(tiny):
    return tokenizer.load(tiny)


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "colours"
    for split, count in {"train": 96, "dev": 30, "test": 24}.items():
        write_jsonl(folder / f"{split}.jsonl", colour_rows(count, split))
    return folder


@pytest.fixture(scope="session")
def run_train(tiny, colours, tmp_path_factory):
    """Train the tiny model through the command's own entry point; gives the run folder."""

    def run(*flags):
        out = tmp_path_factory.mktemp("run")
        usual = ["--model", tiny, "--data", colours, "--out", out, "--steps", 4, "--lr", 3e-3]
        train.main([str(flag) for flag in [*usual, "--device=cpu", "--precision=fp32", *flags]])
        return out

    return run
