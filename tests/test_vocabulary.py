import json
import shutil

import pytest
import transformers
from conftest import CHINESE_BERT, REAL_MODEL, random_texts

import tokenizer
from nanomrc import files
from nanomrc.errors import InputError

TEXTS = ["It is Red in 1931, café 它是红色", "Anna found the soup dull.", "É 它red"]


@pytest.mark.parametrize(
    "model, settings",
    [
        ("tiny", {}),
        ("tiny", {"keep_accents": True}),
        ("tiny", {"do_lower_case": False}),
        ("tiny_bert", {}),
        ("tiny_bert", {"tokenize_chinese_chars": False}),
        ("tiny_bert", {"strip_accents": False}),
    ],
)
def test_settings_are_followed_and_saved_from_either_kind_of_folder(
    request, tmp_path, model, settings
):
    old = shutil.copytree(request.getfixturevalue(model), tmp_path / "old")
    files.write_json(old / "tokenizer_config.json", settings)
    theirs = transformers.AutoTokenizer.from_pretrained(old)
    theirs.save_pretrained(new := tmp_path / "new")
    assert {file.name for file in new.iterdir()} == {"tokenizer.json", "tokenizer_config.json"}
    tokenizer.load(new).save(tmp_path / "saved")
    texts = [text.replace("1931,", "") for text in TEXTS]  # the tiny vocabulary has it as a piece
    for folder in (old, new, tmp_path / "saved"):
        assert [*map(tokenizer.load(folder).encode, texts)] == theirs(
            texts, add_special_tokens=False
        )["input_ids"]


@pytest.mark.download
@pytest.mark.parametrize("name", [REAL_MODEL, CHINESE_BERT])
def test_a_real_tokenizer_json_gives_the_older_files_ids(name, tmp_path):
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(tmp_path)
    texts = [*TEXTS, "(a-b) £5.50–€6", *random_texts(500)]
    assert [*map(tokenizer.load(tmp_path).encode, texts)] == [
        *map(tokenizer.load(name).encode, texts)
    ]


@pytest.mark.parametrize(
    "file, content, message",
    [
        ("added_tokens.json", {"covid": 99}, "added tokens .*'covid'"),
        ("tokenizer.json", {"added_tokens": [{"content": "<e>"}]}, "added tokens .*'<e>'"),
        ("tokenizer_config.json", {"never_split": ["a.b"]}, "never_split"),
        ("tokenizer_config.json", {"do_basic_tokenize": False}, "do_basic_tokenize"),
    ],
)
def test_what_is_not_followed_is_refused_by_name(tiny_bert, tmp_path, file, content, message):
    shutil.copy(tiny_bert / "vocab.txt", tmp_path)
    (tmp_path / file).write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        tokenizer.load(tmp_path)


def test_a_sentencepiece_model_cut_anywhere_is_refused(tiny, tmp_path):
    content = (tiny / "spiece.model").read_bytes()
    for size in [*range(1000, 1040), len(content) - 1]:  # some fall between two pieces
        (tmp_path / "spiece.model").write_bytes(content[:size])
        with pytest.raises(InputError, match="spiece.model"):
            tokenizer.load(tmp_path)


@pytest.mark.download
@pytest.mark.parametrize("with_model", [True, False])
def test_albert_may_list_its_own_whole_pieces_as_added_tokens(tmp_path, with_model):
    """As version 4.57 of transformers does, when it converts the tokenizer."""
    transformers.AutoTokenizer.from_pretrained(REAL_MODEL).save_pretrained(tmp_path)
    whole, real = files.read_json(tmp_path / "tokenizer.json"), tokenizer.load(REAL_MODEL)
    whole["added_tokens"] += [{"content": piece} for piece in '()"-.–£€']
    files.write_json(tmp_path / "tokenizer.json", whole)
    if with_model:
        real.save(tmp_path)
    texts = ["(a-b) £5.50–€6", *random_texts(100)]
    assert [*map(tokenizer.load(tmp_path).encode, texts)] == [*map(real.encode, texts)]
