import json
import shutil
from dataclasses import replace

import huggingface_hub
import pytest
import torch
import transformers
from conftest import ALIKE, CPU, new_layout, new_reader, reference_model, results
from safetensors.torch import load_file, save_file

import model
import nanomrc
import train
from data import Batch
from model import HEADS
from nanomrc import files
from nanomrc.errors import InputError
from nanomrc.pretrained import hub
from tools import pack


@pytest.mark.parametrize("head", HEADS)
def test_a_checkpoint_reloads_to_the_same_logits(tiny, tok, tmp_path, head):
    reader, layout = new_reader(tiny, head), new_layout(tok, head, 64, "evidence")
    for parameter in reader.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.save(tmp_path, reader, layout, "teacher", "")
    saved = model.find(str(tmp_path))
    loaded, loaded_layout = model.load(saved)
    assert (saved.system, saved.reads) == ("teacher", "evidence")
    before = reader(Batch([layout(q) for q in ALIKE], CPU))[0]
    assert torch.equal(loaded(Batch([loaded_layout(q) for q in ALIKE], CPU))[0], before)


def test_a_newer_format_a_damaged_file_and_a_bare_encoder_are_refused(tiny, tok, tmp_path):
    model.save(tmp_path, new_reader(tiny, "duma"), new_layout(tok, "duma", 32), "x", "")
    weights, config = tmp_path / "model.safetensors", tmp_path / "config.json"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(InputError, match="model.safetensors: damaged"):
        nanomrc.load(tmp_path)
    config.write_text(json.dumps(json.loads(config.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="format version 99"):
        nanomrc.load(tmp_path)
    with pytest.raises(InputError, match="has no trained multiple-choice head"):
        nanomrc.load(tiny)


def test_format_1_is_read_and_its_tensors_keep_their_names(tiny, tmp_path):
    published = load_file(tiny / "model.safetensors")
    weights = {name: tensor for name, tensor in published.items() if name.startswith("albert.")}
    weights |= {"classifier.weight": torch.randn(1, 32), "classifier.bias": torch.randn(1)}
    config = json.loads((tiny / "config.json").read_text())
    config |= dict(format_version=1, system="multitask", head="cls", reads="passage", max_len=64)
    old = shutil.copytree(tiny, tmp_path / "old")
    save_file(weights, old / "model.safetensors")
    (old / "config.json").write_text(json.dumps(config))

    saved = nanomrc.load(old)
    model.save(tmp_path / "new", saved.reader, saved.layout, "multitask", "")
    again = load_file(tmp_path / "new" / "model.safetensors")
    assert again.keys() == weights.keys()
    assert all(torch.equal(again[name], weights[name]) for name in weights)


def saved_by_transformers(kind, vocabulary, folder, **changes):
    shutil.copytree(vocabulary, folder)
    (theirs := reference_model(kind, **changes)).save_pretrained(folder)
    return theirs


@pytest.mark.parametrize(
    "kind, vocabulary",
    [
        (transformers.AlbertForMultipleChoice, "tiny"),
        (transformers.BertForMultipleChoice, "tiny_bert"),
    ],
)
def test_a_multiple_choice_model_of_transformers_is_a_reader(
    request, kind, vocabulary, colours, tmp_path
):
    theirs = saved_by_transformers(kind, request.getfixturevalue(vocabulary), tmp_path / "m")
    passage, question, options = "It is red. It is late.", "What is it?", ["red", "green", "a b"]
    encode = transformers.AutoTokenizer.from_pretrained(tmp_path / "m")
    pairs = [passage] * 3, [f"{question} {option}" for option in options]
    inputs = encode(*pairs, padding=True, return_tensors="pt")
    expected = theirs(**{name: x[None] for name, x in inputs.items()}).logits
    ours = nanomrc.load(tmp_path / "m", device="cpu", precision="fp32")
    example = ours.layout(replace(ALIKE[0], passage=passage, question=question, options=options))
    torch.testing.assert_close(ours.reader(Batch([example], CPU))[0], expected, atol=1e-4, rtol=0)

    train.main(
        [f"--init={tmp_path / 'm'}", f"--data={colours}", f"--out={tmp_path / 'run'}", "--lr=0"]
    )
    assert results(tmp_path / "run")["settings"]["head"] == ours.saved.head
    tuned = load_file(tmp_path / "run/best/model.safetensors")["classifier.weight"]
    assert torch.equal(tuned, theirs.classifier.weight)


def test_a_head_of_the_same_shape_for_another_task_is_refused(tiny_bert, tmp_path):
    kind = transformers.BertForSequenceClassification
    saved_by_transformers(kind, tiny_bert, tmp_path / "m", num_labels=1)
    with pytest.raises(InputError, match="has no trained multiple-choice head"):
        nanomrc.load(tmp_path / "m")


def test_a_reader_on_the_hub_downloads_once_and_then_needs_no_network(
    run_train, colours, tmp_path, monkeypatch, capsys
):
    published, asked = run_train() / "best", []
    cache = tmp_path / "cache" / "models--teacher--reader"

    def download(name, file):
        asked.append(file)
        if name != "teacher/reader" or not (published / file).exists():
            return None
        files.write_bytes(cache / "refs" / "main", b"0")
        files.write_bytes(cache / "snapshots" / "0" / file, (published / file).read_bytes())
        return cache / "snapshots" / "0" / file

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache.parent))
    monkeypatch.setattr(hub, "download", download)
    question = "It is red.", "What?", ["red", "green"]
    assert nanomrc.load("teacher/reader").answer(*question) == nanomrc.load(published).answer(
        *question
    )
    asked.clear()
    nanomrc.eval_command(["teacher/reader", f"--data={colours}", "--split=train"])
    assert "trained on them: 96 questions" in capsys.readouterr().out
    train.main(["--init=teacher/reader", f"--data={colours}", "--steps=1"])
    with pytest.raises(InputError, match="runs/mistyped: no such folder"):
        nanomrc.load("runs/mistyped")
    assert not asked


def test_a_transformers_checkpoint_gets_segments_if_its_files_or_the_user_say(
    tiny, tmp_path, run_train
):
    saved_by_transformers(transformers.AlbertForMultipleChoice, tiny, folder := tmp_path / "m")
    assert nanomrc.load(folder).saved.head == "cls-no-segments"
    assert nanomrc.load(folder, head="cls-one-text").saved.head == "cls-one-text"
    config = json.loads((folder / "config.json").read_text())
    files.write_json(folder / "config.json", config | {"transformers_version": "4.57.1"})
    assert nanomrc.load(folder).saved.head == "cls"
    files.write_json(folder / "tokenizer_config.json", {"model_input_names": ["input_ids"]})
    assert nanomrc.load(folder).saved.head == "cls-no-segments"
    with pytest.raises(InputError, match="has its own .duma."):
        nanomrc.load(run_train(), head="cls")


def test_a_reader_that_is_uploaded_over_another_keeps_its_own_vocabulary(
    run_train, tiny_bert, tmp_path
):
    albert, bert = run_train() / "best", run_train("--model", tiny_bert) / "best"
    question = "It is Réd.", "What?", ["red", "green"]
    files.write_json(bert / "added_tokens.json", {"left": 1})
    for newest in (albert, bert, albert):
        shutil.copytree(newest, tmp_path, dirs_exist_ok=True)
        assert nanomrc.load(tmp_path).answer(*question) == nanomrc.load(newest).answer(*question)


def test_a_heads_own_settings_are_saved_with_it(tiny, tok, tmp_path, monkeypatch):
    class Scaled(model.OptReader):
        settings = {"scale": 1}

    monkeypatch.setitem(HEADS, "scaled", (HEADS["opt"][0], Scaled))
    model.save(
        tmp_path, model.new_reader(tiny, "scaled", scale=3), new_layout(tok, "opt", 64), "x", ""
    )
    assert nanomrc.load(tmp_path).reader.settings == {"scale": 3}


def test_a_packed_reader_answers_alike_and_needs_its_very_base(
    run_train, tiny, colours, tmp_path, capsys
):
    run, base = run_train("--steps=30"), shutil.copytree(tiny, tmp_path / "base")
    pack.main([str(run), str(tmp_path / "packed"), f"--base={base}"])
    question = "It is red.", "What?", ["red", "green"]
    whole, packed = (nanomrc.load(x, precision="fp32") for x in (run, tmp_path / "packed"))
    assert packed.answer(*question).probabilities == pytest.approx(
        whole.answer(*question).probabilities, abs=2e-3
    )
    torch.testing.assert_close(
        packed.reader.state_dict(), whole.reader.state_dict(), atol=1e-3, rtol=0
    )
    nanomrc.eval_command([str(tmp_path / "packed"), f"--data={colours}", "--split=train"])
    assert "trained on them: 96" in capsys.readouterr().out
    train.main(
        [
            f"--init={tmp_path / 'packed'}",
            f"--data={colours}",
            f"--out={tmp_path / 'on'}",
            "--steps=1",
        ]
    )
    assert "base" not in hub.config_of(tmp_path / "on/best")

    shutil.copy(run / "best/model.safetensors", base)
    with pytest.raises(InputError, match="packed: was trained from other weights"):
        nanomrc.load(tmp_path / "packed")
    (base / "spiece.model").write_bytes(
        (tiny / "spiece.model").read_bytes().replace(b"red", b"rid")
    )
    with pytest.raises(InputError, match="another vocabulary"):
        nanomrc.load(tmp_path / "packed")
