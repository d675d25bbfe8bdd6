from dataclasses import dataclass

import pytest
from conftest import settings

import train
from nanomrc.eval_flags import EvalFlags
from nanomrc.flags import flag, parser_for


def parse(text):
    return settings(*text.split())


def test_the_paper_preset_holds_the_papers_settings():
    wan = parse("--preset paper")
    assert wan.data == ["dream", "race"]
    assert (wan.batch_size, wan.lr, wan.epochs, wan.eval_every) == (24, 1e-5, 5, 1000)
    assert (wan.public_train, wan.public_eval, wan.prefer_passage) == (0, 0, 0)
    assert parse("--preset paper --data dream").eval_every == 100
    yu = parse("--preset paper --mode mskdts --data reco")
    assert (yu.batch_size, yu.lr, yu.alpha, yu.beta, yu.temperature) == (4, 2e-5, 0.5, 20, 2)
    assert (yu.refresh_every, yu.disc_samples, yu.disc_lr) == (3000, 10_000, 2e-5)


def test_a_flag_beats_the_preset_and_the_last_flag_wins():
    args = parse("--lr 1 --lr 2 --max-train 0 --data a b --data c --preset paper")
    assert (args.lr, args.data) == (2, ["c"])
    assert parse("--max-train 0").max_train == 0
    for flags, length in {
        "--epochs 2 --steps 7": (7, None),
        "--steps 7 --epochs 2": (None, 2),
    }.items():
        assert (parse(flags).steps, parse(flags).epochs) == length


@pytest.mark.parametrize(
    "words", ["--steps 0", "--lr nan", "--dropout 1", "--temperature 0", "--micro-tokens -1"]
)
def test_impossible_values_are_refused(words, capsys):
    with pytest.raises(SystemExit):
        parse(words)
    assert f"argument {words.split()[0]}: must be" in capsys.readouterr().err


def test_every_flag_is_explained():
    for kind in (train.Settings, EvalFlags):
        assert all(action.help for action in parser_for(kind)._actions)


@pytest.mark.parametrize("name", ["utf-9", "base64"])
def test_an_unknown_encoding_is_refused(name, capsys):
    with pytest.raises(SystemExit):
        parse(f"--encoding {name}")
    assert f"{name} is not a text encoding" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags, named",
    [
        ("--alpha 1 --disc-samples 3", 2),
        ("--head cls --duma-layers 2", 1),
        ("--mode mskdts --beta 1", 0),
    ],
)
def test_a_flag_that_does_nothing_is_named(flags, named, run_train, capsys):
    run_train(*flags.split(), "--steps=1")
    assert capsys.readouterr().err.count("does nothing") == named


def test_the_defaults_are_the_default_runs_and_a_preset_lists_only_changes():
    assert parse("") == train.Settings()
    for preset in train.PRESETS.values():
        assert all(value != getattr(train.Settings(), name) for name, value in preset.items())


def test_a_new_field_is_a_flag_of_its_annotated_type():
    @dataclass(frozen=True)
    class Mine(train.Settings):
        shift: float = 0
        hops: int = flag(2, "how many")
        tied: bool = True
        note: str | None = None

    given = parser_for(Mine).parse_args("--shift -0.5 --hops 3 --no-tied --note 7".split())
    assert vars(given) == {"shift": -0.5, "hops": 3, "tied": False, "note": "7"}
