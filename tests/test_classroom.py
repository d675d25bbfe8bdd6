"""The lessons, exercises and notebook, word for word, with a tiny model in ALBERT's place."""

import importlib
import json
import re
import shlex
import shutil
import subprocess
from functools import reduce
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import REAL_MODEL

from classroom import exercises, fetch, solutions, test_exercises
from nanomrc import datasets, storage

ROOT = Path(__file__).parents[1]
LESSONS = ROOT / "docs" / "lessons"
CHECKS = [name for name in vars(test_exercises) if name.startswith("test_")]


def blocks(page, kind):
    return re.findall(f"```{kind}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def room(tiny, tmp_path, monkeypatch):
    shutil.copytree(tiny, tmp_path / REAL_MODEL)
    monkeypatch.chdir(tmp_path)


def test_every_command_of_the_lessons_and_exercises_runs(room, pictures, capsys):
    pages = [*sorted(LESSONS.glob("[0-9]*.md")), LESSONS / "exercises.md"]
    pages.append(ROOT / "docs" / "lab.md")
    assert len(pages) == 9
    for page in pages:
        assert (commands := "".join(blocks(page, "sh")).splitlines()), page
        for command in commands:
            python, program, *flags = [word for word in shlex.split(command) if word != "-m"]
            importlib.import_module(program.removesuffix(".py")).main(flags)
            assert python == "python" and capsys.readouterr().out, command

    importlib.import_module("classroom.pictures").main(["runs/lesson", "--out=drawn"])
    drawn = {file.name: ElementTree.parse(file) for file in Path("drawn").iterdir()}
    assert drawn.keys() == {file.name for file in (ROOT / "docs" / "pictures").iterdir()}


def test_the_notebook_goes_through_both_modes(room):
    notebook = json.loads((ROOT / "classroom" / "notebook.ipynb").read_bytes())
    names = {}
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    found = [json.loads(path.read_bytes()) for path in sorted(Path("runs").glob("*/results.json"))]
    assert [len(results["accuracy"]) for results in found] == [4, 1]
    assert "&lt;h1&gt;nanoMRC: mskdts" in names["Report"](names["run"])._repr_html_()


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
    monkeypatch.setattr(exercises, name, right)
    getattr(test_exercises, check)()
    monkeypatch.setattr(exercises, name, lambda *args: 1.01 * right(*args))
    with pytest.raises(AssertionError):
        getattr(test_exercises, check)()


def test_the_equations_table_names_real_functions():
    text = (ROOT / "docs" / "equations.md").read_text(encoding="utf-8")
    assert len(found := re.findall(r"\[`([\w.]+)`\]\(\.\./(\w+)\.py\)", text)) > 20
    for name, module in found:
        assert callable(reduce(getattr, name.split("."), importlib.import_module(module)))


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            assert (target := page.parent / path if path else page).exists(), (page, path)
            if anchor:
                titles = re.findall("^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, (page, anchor)


def test_fetch_leaves_a_folder_that_needs_no_network(tiny, colours, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="in the project's folder"):
        fetch.main([])
    Path("train.py").touch()
    asked = []
    with monkeypatch.context() as patch:
        patch.setattr(storage, "hf_hub_download", lambda model, name: tiny / name)
        patch.setattr(datasets, "fetch", lambda name: colours)
        done = subprocess.CompletedProcess([], 0)
        patch.setattr(subprocess, "run", lambda command: asked.extend(command) or done)
        fetch.main(["--data", "dream", "jupyterlab"])
    assert (
        storage.find_weights(REAL_MODEL)[0].read_bytes()
        == (tiny / "model.safetensors").read_bytes()
    )
    assert Path("data/dream/dev.jsonl").is_file()
    assert {"wheel", ".[plot]", "jupyterlab"} <= set(asked)
