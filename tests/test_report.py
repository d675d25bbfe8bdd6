import base64
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from conftest import colour_rows, results, write_jsonl

TYPED = '<img> $5 & $6 "红"'


class Page(HTMLParser):
    def __init__(self, run):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed((run / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def pictures(self):
        """Each one's text. It must be inline, and well-formed."""
        sources = [attributes["src"] for tag, attributes in self.tags if tag == "img"]
        assert all(source.startswith("data:image/svg+xml;base64,") for source in sources)
        svgs = [ElementTree.fromstring(base64.b64decode(s.partition(",")[2])) for s in sources]
        return ["".join(svg.itertext()) for svg in svgs]


def test_a_distillation_run_shows_its_systems_curves_and_the_users_text(
    run_train, pictures, tmp_path
):
    folder = tmp_path / "$5 or $6 红"
    for split in ("train", "dev"):
        rows = list(colour_rows(12, split))
        for row in rows:
            row |= dict(passage=f"{TYPED} {row['passage']}", question=f"Q{TYPED}")
            row["options"] = [f"{TYPED}{option}" for option in row["options"]]
        write_jsonl(folder / f"{split}.jsonl", rows)
    run = run_train("--mode=mskdts", "--data", folder)
    page = Page(run)
    for system, splits in results(run)["accuracy"].items():
        assert f"{system}{splits['dev']:.1%}" in page.text
    for shown in (f"{TYPED} It is", f"Q{TYPED}", f"✓ {TYPED}", "baseline: chance", "disagree"):
        assert shown in page.text
    names = {tag for tag, _ in page.tags}
    assert "mark" in names and not names & {"script", "link", "a"}
    drawn = " ".join(page.pictures())
    for shown in (
        "$5 or $6 红 dev",
        "less the teacher's entropy",
        "discriminator's",
        "teacher and distilled",
    ):
        assert shown in drawn


def test_a_multitask_run_draws_every_split(run_train, pictures):
    page = Page(run_train("--data", "toy-places", "toy-purchases", "--max-eval=4", "--no-test"))
    assert len(page.pictures()) == 2 + 2 and "generated" in page.text


@pytest.mark.parametrize("mode", ["multitask", "mskdts"])
def test_without_matplotlib_the_page_says_how_to_get_it(run_train, pictures, monkeypatch, mode):
    for module in ("matplotlib", "nanomrc.show.plots"):
        monkeypatch.setitem(sys.modules, module, None)
    page = Page(run_train("--mode", mode))
    assert not page.pictures()
    assert 'pip install -e ".[plot]"' in page.text and "is wrong" in page.text


@pytest.mark.parametrize("every, chose", [(2, True), (9, False)])
def test_a_run_says_that_dev_chose_only_if_it_had_a_choice(run_train, capsys, every, chose):
    run = run_train("--eval-every", every)
    for text in (capsys.readouterr().out, Page(run).text):
        assert ("Checkpoints were chosen" in text) == chose
