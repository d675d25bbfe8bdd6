"""What the benchmark times: ways to train on some questions, and to answer them."""

from typing import Any

import torch
import transformers
from torch import Tensor

import train
from albert import Config
from data import Batch, Example, Tasks
from eval import predict
from nanomrc.device import Hardware

PEER = "transformers_best"
HEADS = {PEER: "cls", "ours": "cls", "ours_duma": "duma", "ours_one_pass": "one-pass"}


class Ours:
    """train.py's own `fit`, and eval.py's `predict`."""

    def __init__(self, s: train.Settings, hardware: Hardware) -> None:
        self.s, self.hardware = s, hardware
        self.reader = train.first_reader(s, hardware)

    def train(self, tasks: Tasks) -> None:
        train.fit(self.s, self.reader, tasks, self.hardware)

    def accuracy(self, examples: list[Example]) -> float:
        return predict(self.reader, examples, self.hardware, label=None).accuracy


def peer_choices(hardware: Hardware) -> dict[str, list[Any]]:
    """What the tuning tries. It begins with the first value of each."""
    return {
        "attention": ["sdpa", "eager"],
        "micro_tokens": [1024, 1, 2048] if hardware.device.type == "cpu" else [16384, 4096, 65536],
        "pad_to_multiple": sorted({hardware.length_multiple, 1}, reverse=True),
        "compile": [False, True],
    }


class Peer:
    """`transformers`' model, with the fused GELU, in mixed precision, and grouped by length."""

    def __init__(self, s: train.Settings, hardware: Hardware, tuning: dict[str, Any]) -> None:
        self.s, self.hardware, self.tuning = s, hardware, tuning
        transformers.logging.set_verbosity_error()
        activation = Config.from_pretrained(s.model).hidden_act.replace("_new", "_pytorch_tanh")
        kind = transformers.AutoModelForMultipleChoice
        self.model = kind.from_pretrained(s.model, dtype=torch.float32, hidden_act=activation)
        self.model.to(hardware.device)
        for module in self.model.modules():
            if tuning["compile"] and type(module).__name__ in ("AlbertLayer", "BertLayer"):
                module.compile(dynamic=True)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), s.lr, fused=True)
        self.scaler = hardware.scaler()

    def micro_batches(self, examples: list[Example]) -> list[list[Example]]:
        """Neighbours in length, up to a budget of padded tokens."""
        groups: list[list[Example]] = [[]]
        for example in sorted(examples, key=lambda example: example.length):
            padded = (len(groups[-1]) + 1) * len(example.sequences) * example.length
            if groups[-1] and padded > self.tuning["micro_tokens"]:
                groups.append([])
            groups[-1].append(example)
        return groups

    def logits_and_answers(self, examples: list[Example]) -> tuple[Tensor, Tensor]:
        batch = Batch(examples, self.hardware)
        T = max(example.length for example in examples)
        T += -T % self.tuning["pad_to_multiple"]
        inputs = [
            x[:, :T].reshape(len(examples), -1, T) for x in (batch.ids, batch.mask, batch.segments)
        ]
        with self.hardware.autocast():
            return self.model(*inputs).logits.float(), batch.answers

    def train(self, tasks: Tasks) -> None:
        self.model.train().set_attn_implementation(self.tuning["attention"])
        for start in range(0, len(tasks.all_train), self.s.batch_size):
            examples = tasks.all_train[start : start + self.s.batch_size]
            for group in self.micro_batches(examples):
                loss = torch.nn.functional.cross_entropy(*self.logits_and_answers(group))
                self.scaler.scale(loss * len(group) / len(examples)).backward()
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.optimizer.zero_grad()

    @torch.no_grad()
    def accuracy(self, examples: list[Example]) -> float:
        self.model.eval().set_attn_implementation("sdpa")  # the faster, with no backward pass
        outputs = map(self.logits_and_answers, self.micro_batches(examples))
        return float(sum((z.argmax(1) == answers).sum() for z, answers in outputs)) / len(examples)
