import pytest
import sentencepiece
import transformers
from conftest import REAL_DATA, REAL_MODEL, needs_real_data, random_texts

import tokenizer
from nanomrc.errors import InputError
from nanomrc.sets import sources


def test_text_is_cleaned():
    assert tokenizer.normalize(" ``Café''\n\tＡu  LAIT ") == '"cafe" au lait'


def test_special_tokens_typed_in_text_are_text(tok):
    ids = tok.encode("[CLS] [SEP] [MASK] [OPT] <pad>")
    assert ids and not {0, tok.cls_id, tok.sep_id, tok.opt_id} & set(ids)


def test_a_number_is_parted_from_its_comma(tiny, tok):
    plain = sentencepiece.SentencePieceProcessor(model_file=str(tiny / "spiece.model"))
    assert plain.encode("1931,", out_type=str) == ["▁1931,"]
    assert tok.pieces.id_to_piece(tok.encode("1931,")) == ["▁1931", ","]


@pytest.mark.parametrize("content", [b"", b"not a model"])
def test_a_damaged_vocabulary_is_refused(tmp_path, content):
    (tmp_path / "spiece.model").write_bytes(content)
    with pytest.raises(InputError, match="spiece.model"):
        tokenizer.load(tmp_path)


@pytest.mark.parametrize("model", ["tiny", "tiny_bert"])
def test_properties_on_random_text(request, model):
    vocabulary = tokenizer.load(request.getfixturevalue(model))
    encode, texts = vocabulary.encode, random_texts(500)
    ordinary = set(range(1, len(vocabulary)))
    ordinary -= {vocabulary.cls_id, vocabulary.sep_id, vocabulary.opt_id}
    for first, second in zip(texts, texts[1:]):
        assert set(encode(first)) <= ordinary
        assert encode(f" {first}\r\n") == encode(first) == encode(first.lower())
        assert encode(f"{first} {second}") == encode(first) + encode(second)


def assert_same_ids(texts):
    ours = tokenizer.load(REAL_MODEL)
    theirs = transformers.AutoTokenizer.from_pretrained(REAL_MODEL)
    expected = theirs(texts, add_special_tokens=False)["input_ids"]
    assert [text for text, ids in zip(texts, expected) if ours.encode(text) != ids] == []


@pytest.mark.download
def test_real_ids_match_transformers():
    assert_same_ids(["In 1931, she paid 1,050 or 12,345,678.", "``Naïve'' ﬁsh\n£5…", "哦 ok", ""])


@pytest.mark.download
@needs_real_data
@pytest.mark.parametrize("name", ["dream", "race", "multirc"])
def test_real_ids_match_transformers_on_a_whole_dev_split(name):
    questions = sources.load(str(REAL_DATA / name), ["dev"]).splits["dev"]
    assert_same_ids(list({text for q in questions for text in [q.passage, q.question, *q.options]}))


def test_each_special_id_is_its_own_token(tok):
    ids = tok.cls_id, tok.sep_id, tok.opt_id, tok.unk_id
    assert [tok.piece(token) for token in ids] == ["[CLS]", "[SEP]", "[MASK]", "<unk>"]
