from dataclasses import replace

import pytest
from conftest import MIXED

from nanomrc.errors import InputError
from nanomrc.text.references import options_in_words
from nanomrc.text.spelling import Spelling


@pytest.mark.parametrize(
    "typed, read",
    [
        ("10³", "10 to the power of 3"),
        ("10⁻¹²", "10 to the power of -12"),
        ("10^3", "10 to the power of 3"),
        ("101₂ and H₂O", "101 2 and H2O"),
        ("α cells, 5 µm, Δ and λ", "alpha cells, 5 mu m, delta and lambda"),
        ("1½", "1 ½"),
    ],
)
def test_meaning_survives_spelling(tok, typed, read):
    tokenize = Spelling(tok.encode, tok.unk_id).tokenize
    assert tokenize(typed) == tokenize(read) and tok.unk_id not in tokenize(typed.strip("½"))


def test_greek_symbols_are_read_and_greek_prose_is_refused(tok):
    spelling = Spelling(tok.encode, tok.unk_id)
    spelling.check(replace(MIXED[0], options=["α", "β"]), "α")
    with pytest.raises(InputError, match="cannot read the passage"):
        spelling.check(MIXED[0], "Ο μύλος είναι στον λόφο.")


@pytest.mark.parametrize(
    "options, last",
    [
        (["figs", "limes.", "Both A and B."], "Both figs and limes."),
        (["figs", "limes", "nuts", "(a), (b) and (c)"], "figs, limes and nuts"),
        (["figs", "limes", "nuts", "All of the above"], "figs, limes and nuts"),
        (["figs", "limes", "Neither A nor B"], "Neither figs nor limes"),
        (["figs", "limes", "Vitamins A and B"], "Vitamins A and B"),
        (["figs", "limes", "A and D"], "A and D"),
        (["B and C", "A and C", "A and B"], "A and B"),
    ],
)
def test_an_option_that_points_to_others_gets_their_words_in_any_order(options, last):
    q = replace(MIXED[0], options=options)
    assert options_in_words(q) == [*options[:-1], last]
    for shuffled in map(q.shuffled, range(3)):
        assert shuffled.in_file_order(options_in_words(shuffled)) == options_in_words(q)
