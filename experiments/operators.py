"""Where does a training step's time go, on a CPU? It takes train.py's flags."""

import random
import sys

from torch.profiler import ProfilerActivity, profile

import train
from experiments import contenders
from nanomrc import device
from nanomrc.errors import one_line_errors

PRODUCTS = ("aten::addmm", "aten::mm")  # the linear layers; attention's products are aten::bmm


@one_line_errors()
def main(flags: list[str]) -> None:
    s = contenders.parse(flags)
    contender = contenders.Ours(flags, device.detect("cpu", s.precision, s.micro_tokens))
    [corpus, *_], layout, _ = train.prepare(s)
    questions = random.Random(s.seed).choices(corpus.splits["train"], k=5 * s.batch_size)
    examples = [*map(layout, questions)]
    contender.train(examples[: s.batch_size])  # one step to warm up, and four to watch
    with profile(activities=[ProfilerActivity.CPU]) as watched:
        contender.train(examples[s.batch_size :])
    times: dict[str, float] = {}
    for event in watched.key_averages():
        name = "linear layers" if event.key in PRODUCTS else event.key
        times[name] = times.get(name, 0) + event.self_cpu_time_total
    print(f"{s.model} with {s.head} on {contender.hardware}")
    for name in sorted(times, key=times.__getitem__, reverse=True)[:12]:
        print(f"{times[name] / sum(times.values()):6.1%}  {name}")


if __name__ == "__main__":
    main(sys.argv[1:])
