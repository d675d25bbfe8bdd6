"""The layout of a clone, and the wheel as a neighbour to a user's own files."""

import ast
import os
import re
import shutil
import subprocess
import sys
import zipfile
from graphlib import TopologicalSorter
from pathlib import Path
from textwrap import indent

import pytest
from conftest import ROOT, read_jsonl, results

EIGHT = ["tokenizer", "albert", "duma", "data", "model", "distill", "eval", "train"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def test_the_eight_read_in_order_nanomrc_never_imports_them_and_no_imports_form_a_cycle():
    assert sorted(path.stem for path in ROOT.glob("*.py")) == sorted(EIGHT)
    paths = {name: ROOT / f"{name}.py" for name in EIGHT}
    for path in ROOT.glob("nanomrc/**/[!_]*.py"):
        paths[".".join(path.relative_to(ROOT).with_suffix("").parts)] = path
    graph = {name: paths.keys() & imports(path) for name, path in paths.items()}
    for i, name in enumerate(EIGHT):
        assert graph[name].isdisjoint(EIGHT[i:])
    assert all(graph[name].isdisjoint(EIGHT) for name in paths.keys() - EIGHT)
    assert len(list(TopologicalSorter(graph).static_order())) == len(paths)


USERS_PROGRAM = """
import data, model, train, nanomrc, tokenizer
from albert import Albert
from distill import kd_loss
import sys, torch
sys.modules["matplotlib"] = None
assert data.MINE and model.MINE and train.MINE
nanomrc.train_command(["--model", sys.argv[1], "--steps=1", "--max-eval=2", "--out=run"])
nanomrc.eval_command(["run", "--passage=a", "--question=b", "--options", "c", "d", "--explain"])
assert nanomrc.load("run").answer("a", "b", ["c", "d"]).text in "cd"
ids = torch.tensor([tokenizer.load(sys.argv[1]).encode("it is red")])
assert Albert.from_pretrained(sys.argv[1])(ids, 0 * ids, 0 * ids + 1).shape == (*ids.shape, 32)
assert kd_loss(torch.zeros(1, 2), torch.zeros(1, 2), 2) > 0
"""


def test_the_wheel_works_beside_a_users_own_data_model_and_train(tiny, tmp_path):
    source, site, home = tmp_path / "source", tmp_path / "site", tmp_path / "home"
    for folder in ("nanomrc", "tools"):
        shutil.copytree(ROOT / folder, source / folder)
    for file in filter(Path.is_file, ROOT.iterdir()):
        shutil.copy(file, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(*source.glob("dist/*.whl")) as wheel:
        wheel.extractall(site)
    names = {path.name for path in site.iterdir() if path.suffix != ".dist-info"}
    assert not list(site.rglob("*.npz"))  # reader/ has terms of its own
    assert names == {"nanomrc", "albert.py", "tokenizer.py", "distill.py"}
    assert next(site.glob("*/top_level.txt")).read_text().split() == sorted(
        n.removesuffix(".py") for n in names
    )

    (home / "data").mkdir(parents=True)
    for name in ("data/__init__.py", "model.py", "train.py", "eval.py", "duma.py"):
        (home / name).write_text("MINE = True\n")
    env = os.environ | {"PYTHONPATH": str(site), "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", USERS_PROGRAM, tiny], cwd=home, env=env, check=True)


def test_the_docs_new_head_loss_and_layout_work_as_written(tiny, colours, tmp_path):
    """The blocks of "Try your own idea", pasted into a copy of the clone."""
    clone = shutil.copytree(ROOT / "nanomrc", tmp_path / "nanomrc").parent
    for name in EIGHT:
        shutil.copy(ROOT / f"{name}.py", clone)
    for words in ("init", "add .", "-c user.name=a -c user.email=a@example.com commit -m a"):
        subprocess.run(["git", *words.split()], cwd=clone, check=True, capture_output=True)
    page = (ROOT / "docs" / "idea.md").read_text("utf-8")
    head, loss, layout = re.findall("```python\n(.*?)```", page, re.DOTALL)
    with (clone / "model.py").open("a", encoding="utf-8") as file:
        file.write(head + re.search(r'`(HEADS\["question-first"\].*?)`', page)[1])
    with (clone / "data.py").open("a", encoding="utf-8") as file:
        file.write(layout)
    source, end = (clone / "train.py").read_text("utf-8"), "    return terms\n"
    (clone / "train.py").write_text(source.replace(end, indent(loss, "    ") + end), "utf-8")

    flags = [f"--model={tiny}", f"--data={colours}", "--steps=2", "--head=max", "--precision=bf16"]
    program = f"import train, eval; train.main({[*flags, '--out=run']}); "
    program += f"train.main({[*flags, '--head=question-first', '--out=other']}); "
    program += "eval.main(['run', '--question=b', '--options', 'c', 'd', '--precision=bf16'])"
    env = os.environ | {"PYTHONPATH": "", "OMP_NUM_THREADS": "1"}
    assert "Answer:" in subprocess.check_output(
        [sys.executable, "-c", program], cwd=clone, env=env, text=True
    )
    row = read_jsonl(clone / "run/log.jsonl")[0]
    assert row["loss"] == pytest.approx(row["stu"] + 0.1 * row["smooth"])
    assert "The loss term smooth" in (clone / "run/report.html").read_text("utf-8")
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=clone, text=True).strip()
    assert results(clone / "run")["code"].items() > {"commit": commit, "edited": True}.items()
