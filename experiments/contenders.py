"""What the benchmarks time: ways to train on some questions, and to answer them."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import Mock, patch

import torch
import transformers
from torch import Tensor

import model
import train
from albert import Config
from data import Batch, Example, Tasks
from eval import predict
from nanomrc.device import Hardware
from nanomrc.flags import parser_for
from nanomrc.runs.request import Request, resolve
from nanomrc.runs.run import State


def parse(flags: list[str]) -> train.Settings:
    given = vars(parser_for(train.Settings).parse_args(flags))
    request = Request(given | {"seed": given.get("seed", [0])[0]}, {}, {})
    return resolve(request, train.Settings, train.PRESETS, model.HEADS)


class Contender:
    """`flags` are train.py's. `settings` has a value for each of `choices`, the first to begin."""

    def __init__(self, flags: list[str], hardware: Hardware) -> None:
        self.s, self.hardware = parse(flags), hardware
        self.config = Config.from_pretrained(self.s.model)
        self.layout = model.new_layout(self.s.model, self.s.head, self.s.max_len)
        self.choices: dict[str, list[Any]] = {}
        self.settings: dict[str, Any] = {}
        torch.manual_seed(self.s.seed)

    def configure(self, settings: dict[str, Any]) -> None:
        self.settings = settings

    def train(self, examples: list[Example]) -> None:
        """One pass over them, in batches."""
        raise NotImplementedError

    def accuracy(self, examples: list[Example]) -> float:
        raise NotImplementedError

    def flops(self, examples: list[Example]) -> int:
        """The matrix products that training on them needs. Padding is no part of them."""
        H, wide = self.config.hidden_size, self.config.intermediate_size
        total = 0  # multiply-adds, going forward
        for example in examples:
            for T in map(len, example.sequences):
                total += self.config.num_hidden_layers * T * H * (4 * H + 2 * T + 2 * wide)
            if self.s.head in ("duma", "one-pass"):
                P, Q = len(example.passage), sum(map(len, example.options))
                total += 3 * H * H * (len(example.sequences) * P + Q) + 4 * H * P * Q
        return 2 * 3 * total  # going back costs twice as much again


class Ours(Contender):
    """train.py's own `fit`, and eval.py's `predict`."""

    def __init__(self, flags: list[str], hardware: Hardware) -> None:
        super().__init__(flags, hardware)
        self.run = Mock(hardware=hardware, folder=Path(), finished=(), start=lambda *_: State())
        self.run.log.step = lambda step, lr, tokens, losses: None
        self.reader = train.first_reader(self.s, self.run)

    def train(self, examples: list[Example]) -> None:
        """Only its steps: nothing is scored, and nothing written."""
        tasks = Tasks(self.layout, [], {})
        tasks.train = [examples]
        with patch.object(train, "validate"), patch.object(model, "restore"):
            train.fit(self.s, self.run, "timed", self.reader, tasks)

    def accuracy(self, examples: list[Example]) -> float:
        return predict(self.reader, examples, self.hardware, label=None).accuracy


def chunks(examples: list[Example], size: int) -> list[list[Example]]:
    return [examples[i : i + size] for i in range(0, len(examples), size)]


class Usual(Contender):
    """As the library's multiple-choice example: fp32, batches of 8 padded to their longest."""

    def __init__(self, flags: list[str], hardware: Hardware, **config: Any) -> None:
        super().__init__([*flags, "--head=cls"], hardware)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        kind = transformers.AutoModelForMultipleChoice
        self.model: Any = kind.from_pretrained(self.s.model, dtype=torch.float32, **config)
        self.model.to(hardware.device)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), self.s.lr, fused=True)
        self.scaler = hardware.scaler()

    def micro_batches(self, examples: list[Example]) -> list[list[Example]]:
        return chunks(examples, 8)

    def logits_and_answers(self, examples: list[Example]) -> tuple[Tensor, Tensor]:
        batch, multiple = Batch(examples, self.hardware), self.settings.get("pad_to_multiple", 1)
        T = -(-max(example.length for example in examples) // multiple) * multiple
        ids, segments, mask = (
            x[..., :T].contiguous() for x in (batch.ids, batch.segments, batch.mask)
        )
        with self.hardware.autocast():
            output = self.model(ids, attention_mask=mask, token_type_ids=segments)
        return output.logits.float(), batch.answers

    def step(self, examples: list[Example]) -> None:
        self.model.train()
        for part in self.micro_batches(examples):
            loss = torch.nn.functional.cross_entropy(*self.logits_and_answers(part))
            self.scaler.scale(loss * len(part) / len(examples)).backward()
        self.scaler.unscale_(self.optimizer)
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()

    def train(self, examples: list[Example]) -> None:
        for batch in chunks(examples, self.s.batch_size):
            self.step(batch)

    @torch.no_grad()
    def accuracy(self, examples: list[Example]) -> float:
        self.model.eval()
        outputs = map(self.logits_and_answers, self.micro_batches(examples))
        return float(sum((z.argmax(1) == answers).sum() for z, answers in outputs)) / len(examples)


class Best(Usual):
    """The same model with the fused GELU, in mixed precision, grouped by length, and tuned."""

    def __init__(self, flags: list[str], hardware: Hardware) -> None:
        config = Config.from_pretrained(parse(flags).model)
        activation = config.hidden_act.replace("_new", "_pytorch_tanh")
        super().__init__(flags, hardware, hidden_act=activation)
        on_cpu = hardware.device.type == "cpu"
        self.choices = {
            "attention": ["sdpa", "eager"],
            "micro_tokens": [1024, 1, 2048] if on_cpu else [16384, 4096, 65536],
            "pad_to_multiple": sorted({hardware.length_multiple, 1}, reverse=True),
            "compile": [False, True],
        }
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

    def micro_batches(self, examples: list[Example]) -> list[list[Example]]:
        """Neighbours in length, up to a budget of padded tokens."""
        parts: list[list[Example]] = [[]]
        for example in sorted(examples, key=lambda example: example.length):
            padded = (len(parts[-1]) + 1) * len(example.sequences) * example.length
            if parts[-1] and padded > self.settings["micro_tokens"]:
                parts.append([])
            parts[-1].append(example)
        return parts

    def accuracy(self, examples: list[Example]) -> float:
        """With no backward pass, the fused attention is the faster everywhere."""
        self.model.set_attn_implementation("sdpa")
        accuracy = super().accuracy(examples)
        self.configure(self.settings)
        return accuracy


OURS = {
    "ours": ["--head=cls"],
    "ours_duma": ["--head=duma"],
    "ours_one_pass": ["--head=one-pass"],
}
NAMES = ["transformers_usual", "transformers_best", *OURS]


def build(name: str, flags: list[str], hardware: Hardware) -> Contender:
    if name in OURS:
        return Ours([*flags, *OURS[name]], hardware)
    if name == "transformers_best":
        return Best(flags, hardware)
    return Usual([*flags, "--batch-size=8"], replace(hardware, precision="fp32"))
