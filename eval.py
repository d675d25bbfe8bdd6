"""Score a saved reader, or let it answer questions that have no labels."""

import sys

import checkpoint
import checks
import corpora
import explain
import hardware
import parallel
import report
from data import Example
from errors import one_line_errors
from eval_flags import parse_flags
from hardware import Hardware
from model import Reader, read
from questions import Question
from report import Answers


def answer(reader: Reader, examples: list[Example], machine: Hardware) -> Answers:
    def probabilities(part: list[Example]) -> list[list[float]]:
        outputs = read(reader, part, machine, "answering")
        return [logits.softmax(0).tolist() for logits, _ in outputs]

    questions = [example.question for example in examples]
    return Answers(questions, parallel.spread(probabilities, examples))


@one_line_errors()
def main(argv: list[str] | None = None) -> None:
    args = parse_flags(argv)
    if args.data is None:
        title, text = "the question", args.passage
        questions = [Question(0, text, args.question, args.options, evidence=text, where=title)]
    else:
        title, questions = corpora.load_split(args.data, args.split, args.encoding)
    if args.predictions:
        report.check_destination(args.predictions)
    machine = hardware.detect(args.device, args.precision, args.micro_tokens)
    folder, layout, config = checkpoint.describe(args.run)
    examples = [layout(question, config["reads"]) for question in questions]
    checks.before_answering(title, examples, layout, config["reads"])

    reader, _, system, reads = checkpoint.load(folder)
    print(f"{system}, reading the {reads}, on {machine}", file=sys.stderr)
    answers = answer(reader.to(machine.device), examples, machine)

    if args.predictions:
        answers.save(args.predictions)
    if args.data is None:
        explain.show_answer(questions[0], answers.probabilities[0])
    else:
        report.show(title, system, answers, saved=bool(args.predictions))
    if args.explain:
        picture = args.picture or args.run / "co-attention.svg"
        explain.show_reasons(reader, layout, questions[0], answers.predictions[0], machine, picture)


if __name__ == "__main__":
    main()
