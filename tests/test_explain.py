import re
from xml.etree import ElementTree

import pytest
import torch
from conftest import CPU, MIXED

import eval as eval_command
import nanomrc
from data import Batch
from nanomrc.text.sentences import sentences


@pytest.fixture(scope="module")
def run(run_train):
    return run_train("--steps", 200)


def ask(run, passage, *flags, options=("red", "green")):
    question = ["--passage", passage, "--question", "What?", "--options", *options]
    eval_command.main([str(run), *question, "--device=cpu", "--precision=fp32", *map(str, flags)])


@pytest.mark.parametrize(
    "parts, between",
    [
        (["Mr. Li paid $3.50.", 'He said "Why?"', "W: No!"], " "),
        (["他说：“下雨了。”", "真的吗？！", "是"], ""),
        (["no stop", "nor here"], "\r\n\n"),
    ],
)
def test_sentences(parts, between):
    assert sentences(between.join(parts)) == parts


def test_each_change_is_what_asking_without_the_sentence_gives(run, capsys):
    def percent(colour, passage, *flags):
        ask(run, passage, *flags)
        out = capsys.readouterr().out
        return float(re.search(rf"([\d.]+)%  {colour}", out)[1]), out

    falls = []
    for colour in ("red", "green"):  # without its sentence, the reader can keep only one of them
        parts = [f"It is {colour}.", "The bus was late."]
        whole, out = percent(colour, " ".join(parts), "--explain")
        assert out.startswith(f"Answer: {colour}\n") and "matplotlib" in out
        changes = [float(x) for x in re.findall(r"^ *([+-][\d.]+) ", out, re.MULTILINE)]
        without = [percent(colour, rest)[0] - whole for rest in reversed(parts)]
        assert changes == pytest.approx(without, abs=0.2)
        falls.append(changes[0])
    assert min(falls) < -20


def test_it_says_which_part_of_a_document_was_read(run, tmp_path, capsys):
    text = "The bus was late.\n" * 300 + "It is green.\n" + "The bus was late.\n" * 300
    (tmp_path / "chapter.txt").write_text(text)
    ask(run, "", "--explain", "--document", tmp_path / "chapter.txt")
    out = capsys.readouterr().out
    found = re.search(r"characters ([\d,]+) to ([\d,]+) of 10,813, from line 2\d\d", out)
    start, end = (int(number.replace(",", "")) for number in found.groups())
    assert "It is green." in text[start - 1 : end] and end - start < 500
    assert "  It is green.\n" in out and out.count("The bus was late.") < 30


def test_a_picture_replaces_only_our_own(run, pictures, tmp_path):
    for _ in range(2):
        ask(run, "It is red.", "--explain", "--picture", tmp_path / "ours.svg")
    (tmp_path / "theirs.svg").write_text("<svg/>")
    with pytest.raises(SystemExit, match="theirs.svg: exists and is not our picture"):
        ask(run, "It is red.", "--explain", "--picture", tmp_path / "theirs.svg")
    assert (tmp_path / "theirs.svg").read_text() == "<svg/>"


@pytest.mark.parametrize("head", ["duma", "one-pass"])
def test_the_maps_are_the_weights_that_duma_uses(run_train, head):
    trained = nanomrc.load(run_train("--head", head), device="cpu", precision="fp32")
    reader, layout = trained.reader, trained.layout
    reader.duma.attention.heads = 1  # so that the mean over heads loses nothing
    example, values = layout(MIXED[0]), []
    reader.duma.attention.value.register_forward_hook(lambda m, x, v: values.append(v))
    _, [features] = reader(Batch([example], CPU))
    passage, query, (ahead, back) = trained.co_attention(example, 1)
    assert "".join(query) == "what?lovelysoup"
    v_query, v_passage = values[0][0, 1, : len(query)], values[1][0, -1]
    pooled = torch.cat([(ahead @ v_query).mean(0), (back.T @ v_passage).mean(0)])
    torch.testing.assert_close(pooled, features[1])


def test_the_picture_shows_the_option_as_typed(run, pictures, tmp_path):
    options = ["<b> $5 or $6 红\x07 a", "<b> $5 or $6 红\x07 b"]
    ask(run, "It is red.", "--explain", "--picture", tmp_path / "new" / "a.svg", options=options)
    assert "<b> $5 or $6 红" in "".join(
        ElementTree.parse(tmp_path / "new/a.svg").getroot().itertext()
    )


def test_an_empty_passage_is_answered(run, pictures, capsys):
    ask(run, "", "--explain")
    assert "nothing to leave out" in capsys.readouterr().out


@pytest.mark.parametrize(
    "flags, message",
    [
        ([], "give --data, or one question"),
        (["--passage=a", "--options", "b", "c"], "lacks --question"),
        (["--data=toy-reviews", "--question=a"], "for one question"),
        (["--passage=a", "--question=b", "--options=c"], "two or more"),
        (["--passage=a", "--question=b", "--options=c", "--explain", "--picture=a.png"], ".svg"),
    ],
)
def test_a_wrong_command_says_what_is_wrong(run, capsys, flags, message):
    with pytest.raises(SystemExit) as stop:
        eval_command.main([str(run), *flags])
    assert message in f"{stop.value} {capsys.readouterr().err.splitlines()[-1:]}"
