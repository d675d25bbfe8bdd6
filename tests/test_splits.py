"""Which questions are trained on, and which are scored."""

import csv
import json
import random
import re
import shutil
from dataclasses import replace

import pytest
from conftest import MIXED, colour_rows, read_jsonl, results, settings, write_jsonl

import nanomrc
import train
from nanomrc import question
from nanomrc.errors import InputError
from nanomrc.sets import downloads, sources
from nanomrc.sets.splits import Caps, Chooser, hold_out

QUESTIONS = [replace(MIXED[0], id=n, passage="the " * n) for n in range(100, 0, -1)]


def lengths(limit=0, max_passage=0, prefer=0):
    chooser = Chooser(str.split, Caps(passage=max_passage or None), Caps())
    return [q.id for q in chooser.sample(QUESTIONS, limit, prefer)]


def test_a_sample_is_a_fixed_random_draw_in_the_files_order():
    drawn = lengths(limit=20)
    assert drawn == sorted(drawn, reverse=True) and len(drawn) == 20 and drawn[-1] < 50
    assert set(lengths(limit=10)) < set(drawn)


def test_max_passage_drops_questions_before_the_limit_counts_them():
    assert lengths(max_passage=3) == [3, 2, 1]
    drawn = lengths(max_passage=30, limit=10)
    assert len(drawn) == 10 and 10 < max(drawn) <= 30


def test_preferring_short_passages_never_leaves_too_few():
    assert 10 < max(lengths(prefer=30, limit=10)) <= 30
    assert lengths(prefer=2, limit=4) == [4, 3, 2, 1]
    assert len(lengths(prefer=2)) == 100


def dev_ids(passages):
    questions = [
        replace(MIXED[0], id=i, passage=p, question=f"{n}?") for n, (i, p) in enumerate(passages)
    ]
    train_ids, dev = ({q.id for q in part} for part in hold_out("quiz", questions).values())
    assert train_ids and dev and not train_ids & dev
    return dev


@pytest.mark.parametrize("preamble", ["", "Read this with care. "])
@pytest.mark.parametrize("end", [".", ""])
def test_passages_that_contain_one_another_or_differ_in_spacing_stay_together(preamble, end):
    forms = ["Story {}", "story  {} ", "Story {}{end} It goes on", "STORY {}{end} It ends"]
    passages = [(i, preamble + form.format(i, end=end) + end) for form in forms for i in range(200)]
    assert 25 < len(dev_ids(passages)) < 55


def test_questions_on_one_passage_are_split_and_one_question_cannot_be():
    assert 5 < len(dev_ids([(i, "The one passage.") for i in range(100)])) < 35
    assert len(dev_ids([(0, "One."), (1, "Two.")])) == 1
    with pytest.raises(InputError, match="needs two questions"):
        hold_out("quiz", [MIXED[0]] * 5)


def stories(numbers):
    row = next(colour_rows(1, 0))
    return [
        row | {"id": i, "passage": f"Ben’s story {i // 2}. It is red.", "question": f"{i}?"}
        for i in numbers
    ]


def chosen(tiny, *flags):
    return train.prepare(settings("--model", tiny, *flags))[0]


def test_however_a_file_changes_no_question_changes_side(tiny, tmp_path):
    rng, sides = random.Random(0), {}
    for _ in range(25):
        rows = stories(rng.sample(range(300), rng.randint(60, 200)))
        change = rng.choice([str, str.upper, lambda x: x.replace("’", "'").replace(" ", "  ")])
        rows = [row | {"passage": change(row["passage"])} for row in rows]
        file = write_jsonl(tmp_path / "quiz.jsonl", rows)
        if rng.random() < 0.5:
            with (file := tmp_path / "saved.csv").open(
                "w", encoding="utf-8-sig", newline=""
            ) as text:
                table = [[r["id"], r["passage"], r["question"], "red", "green", "A"] for r in rows]
                csv.writer(text).writerows(
                    [["id", "passage", "question", "A", "B", "answer"], *table]
                )
        [corpus] = chosen(tiny, "--data", file, "--seed", rng.randrange(9))
        for split, questions in corpus.splits.items():
            assert all(sides.setdefault(int(q.id) // 2, split) == split for q in questions)


def test_what_was_trained_on_follows_a_reader_and_is_never_scored(run_train, tmp_path, capsys):
    write_jsonl(tmp_path / "first/train.jsonl", stories(range(100)))
    write_jsonl(tmp_path / "first/dev.jsonl", stories(range(95, 110)))
    first = run_train("--data", tmp_path / "first")
    assert results(first)["n"] == {"dev": 10} and "trained on them: 5 " in capsys.readouterr().out
    copy = shutil.copytree(first / "best", tmp_path / "copy")
    second = run_train("--model", copy)  # on other questions
    rows = [row | {"passage": row["passage"].replace("’", "'")} for row in stories(range(200))]
    grown = write_jsonl(tmp_path / "grown.jsonl", rows)
    train.main([f"--init={second}", f"--data={grown}", f"--out={tmp_path / 'third'}", "--steps=1"])
    scored = [row["id"] for row in read_jsonl(tmp_path / "third/predictions/multitask-dev.jsonl")]
    assert min(scored) >= 100

    capsys.readouterr()
    nanomrc.eval_command([str(copy), f"--data={grown}", f"--predictions={tmp_path / 'out'}"])
    lines = capsys.readouterr().out.splitlines()
    assert lines[1].split()[-1] == "100" and lines[-1].endswith("trained on them: 100 questions.")
    assert len(read_jsonl(tmp_path / "out")) == 200
    write_jsonl(tmp_path / "first/dev.jsonl", stories(range(5)))
    with pytest.raises(SystemExit, match="first dev: its questions were trained on"):
        run_train("--data", tmp_path / "first")


@pytest.fixture
def dream(tmp_path):
    """A public layout. Its dev split repeats train, and its passages grow from 1 word to 600."""
    asked = [{"question": "Who?", "choice": ["he", "she"], "answer": "he"}]
    (tmp_path / "dream").mkdir()
    for split in ("train", "dev"):
        rows = [[["a " * n], asked, str(n)] for n in range(1, 601)]
        (tmp_path / f"dream/{split}.json").write_text(json.dumps(rows))
    return tmp_path / "dream"


def test_a_public_set_is_capped_and_scored_on_a_random_sample_as_published(tiny, dream):
    [first], [second] = (chosen(tiny, "--data", dream, "--seed", seed) for seed in (1, 2))
    words = {k: [len(q.passage.split()) for q in qs] for k, qs in first.splits.items()}
    assert words["train"] == list(range(1, 401)) and first.splits["dev"] == second.splits["dev"]
    assert len(words["dev"]) == 200 and 270 < sum(words["dev"]) / 200 < 330
    assert len(chosen(tiny, "--data", dream, "--max-eval=0")[0].splits["dev"]) == 600


@pytest.mark.parametrize("kind", ["example_id", "dialogue_id", "layout", "name"])
def test_no_heading_or_layout_makes_a_users_files_public(tiny, dream, tmp_path, kind):
    folder = shutil.copytree(dream, tmp_path / "own" / ("race" if kind == "name" else "quiz"))
    for split, numbers in {"train": range(600), "dev": range(550, 900)}.items():
        rows = [row | {kind: "high1.txt"} for row in stories(numbers)]
        if kind == "layout":
            asked = [[dict(question=r["question"], choice=["a", "b"], answer="a")] for r in rows]
            rows = [[[r["passage"]], items, r["id"]] for r, items in zip(rows, asked)]
        (folder / f"{split}.json").write_text(json.dumps(rows))
    [corpus] = chosen(tiny, "--data", folder)
    assert [len(questions) for questions in corpus.splits.values()] == [600, 300]


def test_a_set_is_public_by_its_content_under_any_name(dream, tmp_path, monkeypatch):
    questions = sources.load(str(dream)).splits["dev"]
    renamed = str(shutil.copytree(dream, tmp_path / "anything"))
    assert not sources.load(renamed).official
    published = {"dream": {"dev": (600, downloads.digest(questions))}}
    monkeypatch.setattr(downloads, "PUBLISHED", published)
    assert sources.load(renamed).official


def test_a_public_sets_training_questions_are_not_scored_either(run_train, dream, capsys):
    run = run_train("--data", dream, "--max-train=590", "--max-eval=2", "--steps=1")
    nanomrc.eval_command([str(run), f"--data={dream}", "--split=train"])
    assert capsys.readouterr().out.endswith("trained on them: 590 questions.\n")


def quiz_on(document, tmp_path, own=""):
    rows = "".join(f",Which is {i}?,red,green,{'AB'[i % 2]}\n" for i in range(300))
    (tmp_path / "quiz.csv").write_text(f"passage,question,A,B,answer\n{own}{rows}")
    (tmp_path / "chapter.md").write_text(document)
    return ["--data", str(tmp_path / "quiz.csv"), "--document", str(tmp_path / "chapter.md")]


def test_a_quizs_question_is_the_same_whatever_its_document_says(run_train, tiny, tmp_path, capsys):
    run = run_train(*quiz_on("The bus was lat.", tmp_path))
    dev = [row["id"] for row in read_jsonl(run / "predictions/multitask-dev.jsonl")]
    flags = quiz_on("The bus was *late*.", tmp_path)
    assert [q.id for q in chosen(tiny, *flags)[0].splits["dev"]] == dev
    for given in (flags, flags[:2]):
        nanomrc.eval_command([str(run), *given])
        assert capsys.readouterr().out.endswith(f"on them: {300 - len(dev)} questions.\n")


def test_one_row_with_its_own_passage_leaves_the_split_as_it_was(tiny, tmp_path):
    flags = quiz_on("The bus was late.", tmp_path, own="Mine.,What?,red,green,A\n")
    assert 40 < len(chosen(tiny, *flags)[0].splits["dev"]) < 80
    assert 40 < len(dev_ids([(i, "One passage." if i else "Another.") for i in range(300)])) < 80


def test_the_questions_of_a_quiz_share_one_copy_of_its_document(tiny, tmp_path):
    [corpus] = chosen(tiny, *quiz_on("The bus was late. " * 500, tmp_path))
    questions = corpus.splits["train"]
    assert len({id(q.passage) for q in questions}) == 1
    own = [replace(q, document=None) for q in questions]
    assert len({id(story) for story in question.stories(own)}) == 1


def test_training_names_every_bad_row_at_once(tiny, tmp_path):
    rows = [
        "Who?,a,b,A",
        "Genes?,TT,tt,A",
        "Who?,a,b,Z",
        "Part two,,,",
        "Where?,a,b,",
        "Why?,a,b,B",
    ]
    (tmp_path / "quiz.csv").write_text("question,A,B,answer\n" + "\n".join(rows))
    with pytest.raises(InputError) as error:
        chosen(tiny, "--data", tmp_path / "quiz.csv")
    assert re.findall(r"row (\d)", str(error.value)) == ["3", "4", "6"]


def test_a_users_own_file_is_used_whole_unless_they_ask(tiny, tmp_path):
    file = write_jsonl(tmp_path / "quiz.jsonl", stories(range(1500)))
    assert sum(map(len, chosen(tiny, "--data", file)[0].splits.values())) == 1500
    [corpus] = chosen(tiny, "--data", file, "--max-train=7", "--max-eval=3")
    assert [*map(len, corpus.splits.values())] == [7, 3]


@pytest.mark.parametrize("names", ["train dev test", "quiz_test quiz_train quiz_val"])
def test_files_named_as_splits_are_those_splits(tiny, tmp_path, names):
    files = [
        write_jsonl(tmp_path / f"{name}.jsonl", colour_rows(len(name), name[-3:]))
        for name in names.split()
    ]
    [corpus] = chosen(tiny, "--data", *files)
    extra = 5 * ("quiz" in names)
    assert [len(qs) - extra for qs in corpus.splits.values()] == [5, 3, 4]
    assert list(chosen(tiny, "--data", *files, "--no-test")[0].splits) == ["train", "dev"]
    with pytest.raises(InputError, match="is named as a .* split, but no one training file"):
        chosen(tiny, "--data", "toy-places", files[-1])


def test_answers_that_crowd_one_position_are_shuffled_for_training(tiny, tmp_path):
    rows = [row | {"options": [f"{row['id']}", "no"], "answer": 0} for row in stories(range(200))]
    [corpus] = chosen(tiny, "--data", write_jsonl(tmp_path / "quiz.jsonl", rows))
    train_questions = corpus.splits["train"]
    assert all(q.options[q.answer] == str(q.id) for q in train_questions)
    assert 0.35 < sum(q.answer for q in train_questions) / len(train_questions) < 0.65


@pytest.mark.parametrize("last", ["Both A and B", "All of the above", "none of the above"])
def test_options_that_point_to_others_keep_their_order(tiny, tmp_path, last):
    rows = [
        row | {"options": [f"{row['id']}", "no", last], "answer": "C"} for row in stories(range(50))
    ]
    [corpus] = chosen(tiny, "--data", write_jsonl(tmp_path / "quiz.jsonl", rows))
    assert all(q.options[1:] == ["no", last] for q in corpus.splits["train"])
