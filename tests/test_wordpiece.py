import shutil

import pytest
import transformers
from conftest import CHINESE_BERT, REAL_DATA, UNCASED_BERT, needs_real_data, random_texts

import tokenizer
from nanomrc import files
from nanomrc.errors import InputError
from nanomrc.sets import sources


def pieces(folder, text):
    vocabulary = tokenizer.load(folder)
    return " ".join(vocabulary.tokens[i] for i in vocabulary.encode(text))


def test_words_are_cut_into_the_longest_pieces(tiny_bert):
    assert pieces(tiny_bert, "Reddish,它是red") == "red ##d ##ish , 它 是 red"
    assert pieces(tiny_bert, "redß 猫 " + "a" * 101) == "[UNK] [UNK] [UNK]"


def test_special_tokens_typed_in_text_are_text(tiny_bert):
    assert pieces(tiny_bert, "[SEP]") == "[ s ##e ##p ]"


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_ids_are_line_numbers_even_after_a_line_separator_token(tiny_bert, tmp_path, end):
    (tmp_path / "vocab.txt").write_bytes((tiny_bert / "vocab.txt").read_bytes().replace(b"\n", end))
    vocabulary = tokenizer.load(tmp_path)
    assert vocabulary.encode("它是") == [7, 8]
    assert (vocabulary.opt_id, vocabulary.cls_id, vocabulary.sep_id) == (1, 3, 4)


@pytest.mark.parametrize("uncased, expected", [(True, "e"), (False, "é")])
def test_the_accent_setting_is_saved_with_the_vocabulary(tiny_bert, tmp_path, uncased, expected):
    shutil.copy(tiny_bert / "vocab.txt", tmp_path)
    files.write_json(tmp_path / "tokenizer_config.json", {"do_lower_case": uncased})
    tokenizer.load(tmp_path).save(tmp_path / "saved")
    assert pieces(tmp_path, "É") == pieces(tmp_path / "saved", "É") == expected


@pytest.mark.parametrize("content", [b"", b"a\nb\n", b"\xff"])
def test_a_damaged_vocabulary_is_refused(tmp_path, content):
    (tmp_path / "vocab.txt").write_bytes(content)
    with pytest.raises(InputError, match="vocab.txt: not a WordPiece vocabulary"):
        tokenizer.load(tmp_path)


def assert_same_ids(name, texts):
    # Left alone, transformers makes every word with a capital unknown in bert-base-chinese.
    settings = dict(do_lower_case=True, strip_accents=name == UNCASED_BERT)
    ours, theirs = (
        tokenizer.load(name),
        transformers.AutoTokenizer.from_pretrained(name, **settings),
    )
    expected = theirs(texts, add_special_tokens=False)["input_ids"]
    assert [text for text, ids in zip(texts, expected) if ours.encode(text) != ids] == []


@pytest.mark.download
@pytest.mark.parametrize("name", [CHINESE_BERT, UNCASED_BERT])
def test_real_ids_match_transformers_on_random_text(name):
    assert_same_ids(name, ["哦我", "“DNA”，Café", *random_texts(1000)])


@pytest.mark.download
@needs_real_data
@pytest.mark.parametrize("name, data", [(CHINESE_BERT, "c3-evidence"), (UNCASED_BERT, "dream")])
def test_real_ids_match_transformers_on_a_whole_dev_split(name, data):
    questions = sources.load(str(REAL_DATA / data), ["dev"]).splits["dev"]
    texts = {text for q in questions for text in [q.passage, q.question, *q.options]}
    assert_same_ids(name, list(texts))
