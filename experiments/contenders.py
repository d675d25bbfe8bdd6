"""What bench.py times: ways to take a training step on some questions."""

from dataclasses import replace
from typing import Any

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

import tokenizer
import train
from albert import Albert, Config
from data import Example, Layout
from hardware import Hardware
from model import Reader
from questions import Question

LR = 1e-5


class Contender:
    """`settings` holds a value for each of `choices`; the first of each is the one to beat."""

    def __init__(self, model: str, head: str, machine: Hardware, batch_size: int) -> None:
        self.config, self.head = Config.from_pretrained(model), head
        self.machine, self.batch_size = machine, batch_size
        positions = self.config.max_position_embeddings
        self.layout = Layout(tokenizer.load(model), head, min(512, positions))
        self.choices: dict[str, list[Any]] = {}
        self.settings: dict[str, Any] = {}
        torch.manual_seed(0)

    def configure(self, settings: dict[str, Any]) -> None:
        self.settings = settings

    def batches(self, questions: list[Question]) -> list[list[Example]]:
        return chunks([self.layout(question) for question in questions], self.batch_size)

    def step(self, examples: list[Example]) -> None:
        raise NotImplementedError

    def flops(self, examples: list[Example]) -> int:
        """The matrix products that a step needs. Padding is no part of them."""
        H, wide = self.config.hidden_size, self.config.intermediate_size
        total = 0  # multiply-adds, going forward
        for s in (sequence for example in examples for sequence in example.sequences):
            T = len(s.ids)
            rows = [T] * self.config.num_hidden_layers
            if isinstance(self, Ours) and self.head == "cls":
                rows[-1] = 1
            total += sum(3 * T * H * H + R * H * (2 * T + H + 2 * wide) for R in rows)
            if self.head != "cls":  # DUMA
                queries = sum(len(s.query) + len(branch) for branch in s.branches or [range(0)])
                total += 3 * T * H * H + 4 * H * len(s.passage) * queries
        return 2 * 3 * total  # going back costs twice as much again


def chunks(examples: list[Example], size: int) -> list[list[Example]]:
    return [examples[i : i + size] for i in range(0, len(examples), size)]


def longest(example: Example) -> int:
    return max(len(sequence.ids) for sequence in example.sequences)


class Ours(Contender):
    """train.py's own step, with its defaults. Nothing is tuned for the occasion."""

    def __init__(self, model: str, head: str, machine: Hardware, batch_size: int) -> None:
        super().__init__(model, head, machine, batch_size)
        self.reader = Reader(Albert.from_pretrained(model), head).to(machine.device)
        self.optimizer, self.scaler = train.adamw(self.reader), machine.scaler()
        for group in self.optimizer.param_groups:
            group["lr"] = LR

    def step(self, examples: list[Example]) -> None:
        tools = self.optimizer, self.scaler, self.machine
        train.train_step(self.reader, examples, train.cross_entropy, *tools)


class Usual(Contender):
    """As the library's multiple-choice example: fp32, batches of 8 padded to their longest."""

    def __init__(self, model: str, machine: Hardware, batch_size: int = 8, **config: Any) -> None:
        super().__init__(model, "cls", replace(machine, precision="fp32"), batch_size)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.model: Any = transformers.AutoModelForMultipleChoice.from_pretrained(model, **config)
        self.model.to(machine.device).train()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), LR, fused=True)
        self.scaler = self.machine.scaler()

    def micro_batches(self, examples: list[Example]) -> list[list[Example]]:
        return [examples]

    def inputs(self, examples: list[Example]) -> dict[str, torch.Tensor]:
        sequences = [sequence for example in examples for sequence in example.sequences]
        columns = {
            "input_ids": [torch.tensor(s.ids).long() for s in sequences],
            "token_type_ids": [torch.arange(len(s.ids)) >= s.second_segment for s in sequences],
            "attention_mask": [torch.ones(len(s.ids)) for s in sequences],
        }
        inputs = {
            name: pad_sequence(rows, True).long().unflatten(0, (len(examples), -1))
            for name, rows in columns.items()
        }
        inputs["labels"] = torch.tensor([example.question.answer for example in examples])
        return {name: x.to(self.machine.device, non_blocking=True) for name, x in inputs.items()}

    def step(self, examples: list[Example]) -> None:
        for part in self.micro_batches(examples):
            with self.machine.autocast():
                loss = self.model(**self.inputs(part)).loss
            self.scaler.scale(loss * len(part) / len(examples)).backward()
        self.scaler.unscale_(self.optimizer)
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()


class Best(Usual):
    """The same model with the fused GELU, in mixed precision, grouped by length, and tuned."""

    def __init__(self, model: str, machine: Hardware, batch_size: int) -> None:
        activation = Config.from_pretrained(model).hidden_act.replace("_new", "_pytorch_tanh")
        super().__init__(model, machine, batch_size, hidden_act=activation)
        self.machine, self.scaler = machine, machine.scaler()
        budgets = [1024, 1, 2048] if machine.device.type == "cpu" else [16384, 4096, 65536]
        self.choices = {"micro_tokens": budgets, "attention": ["sdpa", "eager"]}
        self.choices["compile"] = [False, True]
        layer = ("AlbertLayer", "BertLayer")
        self.layers = [m for m in self.model.modules() if type(m).__name__ in layer]
        self.compiled = [torch.compile(layer.forward, dynamic=True) for layer in self.layers]

    def configure(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.model.set_attn_implementation(settings["attention"])
        for layer, compiled in zip(self.layers, self.compiled):
            vars(layer).pop("forward", None)
            if settings["compile"]:
                layer.forward = compiled

    def batches(self, questions: list[Question]) -> list[list[Example]]:
        return chunks(sorted(map(self.layout, questions), key=longest), self.batch_size)

    def micro_batches(self, examples: list[Example]) -> list[list[Example]]:
        """Neighbours in length, up to a budget of padded tokens."""
        parts: list[list[Example]] = [[]]
        for example in examples:
            padded = (len(parts[-1]) + 1) * len(example.sequences) * longest(example)
            if parts[-1] and padded > self.settings["micro_tokens"]:
                parts.append([])
            parts[-1].append(example)
        return parts


HEADS = {"ours": "cls", "ours_duma": "duma", "ours_one_pass": "one-pass"}
NAMES = ["transformers_usual", "transformers_best", *HEADS]


def build(name: str, model: str, machine: Hardware, batch_size: int) -> Contender:
    if name in HEADS:
        return Ours(model, HEADS[name], machine, batch_size)
    return Best(model, machine, batch_size) if name.endswith("best") else Usual(model, machine)
