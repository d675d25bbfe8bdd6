"""The lessons, exercises and notebook, word for word, with a tiny model in ALBERT's place."""

import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from functools import reduce
from pathlib import Path
from xml.etree import ElementTree

import nbclient
import nbformat
import pytest
from conftest import REAL_MODEL, read_jsonl

import train
from classroom import fetch, mine, solutions, test_exercises
from nanomrc.pretrained import hub, weights
from nanomrc.sets import downloads
from nanomrc.show import report

ROOT = Path(__file__).parents[1]
LESSONS = ROOT / "docs" / "lessons"
CHECKS = [name for name in vars(test_exercises) if name.startswith("test_")]


def blocks(page, kind):
    return re.findall(f"```{kind}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def room(tiny, colours, tmp_path, monkeypatch):
    """A clone as `classroom.fetch` leaves it, with tiny models and sets."""
    for model in fetch.MODELS:
        shutil.copytree(tiny, tmp_path / model)
    for name in ("dream", "multirc"):
        shutil.copytree(colours, tmp_path / name)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in ("work", "work.exercises"):
        sys.modules.pop(name, None)


def run_command(command):
    python, program, *flags = [word for word in shlex.split(command) if word != "-m"]
    assert python == "python"
    importlib.import_module(program.removesuffix(".py")).main(flags)


def test_every_command_and_program_of_the_lab_and_lessons_runs(room, pictures, capsys, monkeypatch):
    monkeypatch.setattr(report, "write", lambda *_: None)  # drawing it is slow
    for row, preset in train.PRESETS.items():
        monkeypatch.setitem(train.PRESETS, row, preset | {"epochs": 0.1})
    shutil.copy(solutions.__file__, "work/exercises.py")
    pages = [ROOT / "docs" / "lab.md", *sorted(LESSONS.glob("[0-9]*.md")), LESSONS / "exercises.md"]
    done = set()
    assert len(pages) == 9
    for page in pages:
        programs = [block for block in blocks(page, "python") if not block.startswith("# From ")]
        assert (commands := "".join(blocks(page, "sh")).splitlines()) or programs, page
        for command in commands:
            if command not in done:
                run_command(command)
                assert capsys.readouterr().out, command
            done.add(command)
        for program in programs:
            exec(program, {})
            assert capsys.readouterr().out, program

    run_command("python -m classroom.pictures runs/both --out=drawn")
    drawn = {file.name: ElementTree.parse(file) for file in Path("drawn").iterdir()}
    assert drawn.keys() <= {file.name for file in (ROOT / "docs" / "pictures").iterdir()}


@pytest.mark.parametrize("page", sorted(LESSONS.glob("[0-9]*.md")), ids=lambda page: page.stem)
def test_quoted_code_is_the_sources(page):
    quotes = [block for block in blocks(page, "python") if block.startswith("# From ")]
    assert quotes
    for quote in quotes:
        name, _, code = quote.removeprefix("# From ").partition("\n")
        source = (ROOT / name).read_text(encoding="utf-8")
        assert any(f"\n{textwrap.indent(code, ' ' * n)}" in source for n in range(0, 24, 4)), quote


def read_notebook():
    return nbformat.read(ROOT / "classroom" / "notebook.ipynb", 4)


def shown_by(notebook):
    outputs = [out for cell in notebook.cells for out in cell.get("outputs", [])]
    pictures = sum("image/png" in out.get("data", {}) for out in outputs)
    return "".join(out.get("text", "") for out in outputs), pictures


def test_the_notebook_runs_as_jupyter_runs_it_on_the_students_own_code(
    room, run_train, monkeypatch
):
    for path in ROOT.glob("*.py"):
        shutil.copy(path, room)
    shutil.copytree(ROOT / "nanomrc", room / "nanomrc")
    shutil.copytree(run_train("--head=one-pass") / "best", room / "reader")
    with (room / "train.py").open("a") as file:
        file.write("print('my own edit')")
    (room / "classroom").mkdir()
    notebook = read_notebook()
    text, pictures = shown_by(notebook)
    assert "The distilled student scores" in text and pictures == 4

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(room / "empty"))
    nbclient.NotebookClient(
        notebook, resources={"metadata": {"path": room / "classroom"}}
    ).execute()
    text, pictures = shown_by(notebook)
    assert "my own edit" in text and "The distilled student scores" in text and pictures == 4


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a clone to clone")
def test_the_notebooks_first_cell_fetches_the_project_into_an_empty_folder(tmp_path):
    cell = (
        read_notebook()
        .cells[1]
        .source.replace('REPOSITORY = ""', f"REPOSITORY = {ROOT.as_uri()!r}")
    )
    # pip works out the installation, and leaves this environment as it is.
    pip = {"PIP_DRY_RUN": "1", "PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0", "PYTHONPATH": ""}
    program = f"{cell}\n{cell}\nimport nanomrc\nprint(nanomrc.__file__)"  # a cell may be run twice
    command = [sys.executable, "-c", program]
    found = subprocess.check_output(command, cwd=tmp_path, env=os.environ | pip, text=True)
    assert Path(found.splitlines()[-1]) == tmp_path / "nanoMRC/nanomrc/__init__.py"


def test_a_students_functions_are_what_trains(room, capsys):
    source = Path(solutions.__file__).read_text("utf-8")
    Path("work/exercises.py").write_text(source, "utf-8")
    yours, used = importlib.import_module("work.exercises"), set()
    for name in mine.replacements(yours):
        real = getattr(yours, name)
        setattr(yours, name, lambda *args, f=real: used.add(f.__name__) or f(*args))
    mine.main(["--steps=2", "--precision=fp32"])
    assert len(used) == 5 and capsys.readouterr().out.count("%, ours ") == 4
    logs = (read_jsonl(room / "runs/yours" / name / "log.jsonl") for name in ("mine", "ours"))
    found, expected = ([row["loss"] for row in log if "loss" in row] for log in logs)
    assert found == pytest.approx(expected, rel=1e-3)


def test_a_students_own_work_is_never_reset(room):
    run_command("python -m classroom.start")
    Path("work/exercises.py").write_text("mine")
    run_command("python -m classroom.start")
    assert Path("work/exercises.py").read_text() == "mine"
    assert "/work/" in (ROOT / ".gitignore").read_text().split()


@pytest.mark.parametrize("diff", blocks(LESSONS / "solutions.md", "diff"))
def test_each_solution_still_fits_the_code(diff):
    name, old, *new = diff.splitlines()
    source = (ROOT / name.removeprefix("--- ")).read_text(encoding="utf-8")
    assert source.count(f"\n{old[1:]}\n") == 1
    compile(source.replace(old[1:], "\n".join(line[1:] for line in new)), name, "exec")


@pytest.mark.parametrize("check", CHECKS)
def test_each_check_passes_the_solution_and_fails_a_wrong_one(check, monkeypatch):
    name = check.removeprefix("test_")
    right = getattr(solutions, name)
    monkeypatch.setattr(test_exercises.exercises, name, right)
    getattr(test_exercises, check)()
    monkeypatch.setattr(test_exercises.exercises, name, lambda *args: 1.01 * right(*args))
    with pytest.raises(AssertionError):
        getattr(test_exercises, check)()


def test_the_equations_table_names_real_functions():
    text = (ROOT / "docs" / "method.md").read_text(encoding="utf-8")
    assert len(found := re.findall(r"\[`([\w.]+)`\]\(\.\./(\w+)\.py\)", text)) > 20
    for name, module in found:
        assert callable(reduce(getattr, name.split("."), importlib.import_module(module)))


def test_links_in_the_docs_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            assert (target := page.parent / path if path else page).exists(), (page, path)
            if anchor:
                titles = re.findall("^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, (page, anchor)


def test_fetch_leaves_a_folder_that_needs_no_network(tiny, colours, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fetch, "MODELS", {REAL_MODEL: ["spiece.model"]})
    with pytest.raises(SystemExit, match="in the project's folder"):
        fetch.main([])
    Path("train.py").touch()
    asked = []
    with monkeypatch.context() as patch:
        patch.setattr(hub, "find", lambda model, name: tiny / name)
        patch.setattr(downloads, "fetch", lambda name, read: colours)
        done = subprocess.CompletedProcess([], 0)
        patch.setattr(subprocess, "run", lambda command: asked.extend(command) or done)
        fetch.main(["jupyterlab"])
    assert weights.find(REAL_MODEL)[0].read_bytes() == (tiny / "model.safetensors").read_bytes()
    assert Path("multirc/dev.jsonl").is_file()
    assert {"wheel", ".[plot]", "jupyterlab"} <= set(asked)
