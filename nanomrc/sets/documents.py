"""--document: from a file to the words that a person sees in it."""

import logging
import re
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from nanomrc.errors import InputError, is_out_of_memory
from nanomrc.files import decode
from nanomrc.question import MAX_CHARACTERS, Question
from nanomrc.terminal import warn

MAX_BYTES = 100 * 10**6  # in a file with markup, which may hold pictures
MARKDOWN, HTML = (".md", ".markdown"), (".html", ".htm", ".xhtml")
EXTRAS = {".pdf": "pypdf", ".docx": "mammoth"}
SAVE_AS = {
    (".srt", ".vtt", ".sbv", ".ass"): "save its words as .txt, without the times",
    (".ipynb",): "export it as Markdown or HTML",
    (".doc", ".rtf", ".odt", ".pages", ".epub", ".pptx", ".tex"): "save it as .docx, .pdf or .txt",
}
BROKEN_WORD = re.compile(r"\b([^\W\d]+)[-‐\xad][ \t]*\n[ \t]*([^\W\d]+)")

logging.getLogger("pypdf").setLevel(logging.ERROR)  # or it prints each oddity that it gets past


def from_html(html: str) -> str:
    from inscriptis import get_text  # these libraries are imported only when they are needed
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.model.config import ParserConfig
    from inscriptis.model.html_element import HtmlElement

    css = CSS_PROFILES["strict"] | {"sup": HtmlElement(prefix="^")}  # or 10³ would be 103
    text = get_text(html, ParserConfig(css=css))
    text = re.sub(r"(?m)^ +[*+o] ", "- ", text)  # one of its bullets would be read as the letter o
    return re.sub(" {2,}", " ", text)  # it pads a table's cells to line them up


def from_markdown(text: str) -> str:
    from markdown_it import MarkdownIt
    from mdit_py_plugins.deflist import deflist_plugin
    from mdit_py_plugins.front_matter import front_matter_plugin

    # Jekyll's dialect has {: attributes}, and has Markdown on the line after a <div>.
    text = re.sub(r"\{:[^{}\n]*\}", "", text)
    text = re.sub(r"(?m)^ *</?div\b[^<>]*> *$", "\\g<0>\n", text)
    parser = MarkdownIt("commonmark", {"breaks": True}).enable(["table", "strikethrough"])
    return from_html(parser.use(front_matter_plugin).use(deflist_plugin).render(text))


def from_pdf(path: Path) -> str:
    from pypdf import PdfReader

    return "\n".join(page.extract_text() for page in PdfReader(path).pages)


def from_word(path: Path) -> str:
    from mammoth import convert_to_html

    with path.open("rb") as file:
        return from_html(convert_to_html(file, convert_image=lambda image: []).value)


def with_whole_words(text: str) -> str:
    """riv- at the end of a line and er on the next are river. A true hyphen stays."""
    hyphenated = set(re.findall(r"\b(?=(\w+-\w+))", text.lower()))

    def mended(broken: re.Match) -> str:
        first, second = broken.groups()
        is_true = second[0].isupper() or f"{first}-{second}".lower() in hyphenated
        return f"{first}-{second}" if is_true else first + second

    return BROKEN_WORD.sub(mended, text)


def read(path: Path, encoding: str) -> tuple[str, str]:
    """Its words; and its source, which for a file of text is that text, markup and all."""
    suffix = path.suffix.lower()
    for suffixes, remedy in SAVE_AS.items():
        if suffix in suffixes:
            raise InputError(f"{path}: --document does not take a {suffix} file; {remedy}")
    if suffix in (*MARKDOWN, *HTML, *EXTRAS):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is over the limit of {MAX_BYTES // 10**6} MB")
    elif path.stat().st_size > 4 * MAX_CHARACTERS:  # no character takes more bytes
        raise too_long(path)

    if suffix in EXTRAS:
        if not find_spec(EXTRAS[suffix]):
            raise InputError(f'{path}: to read this kind of file, pip install -e ".[documents]"')
        try:
            source = from_pdf(path) if suffix == ".pdf" else from_word(path)
        except Exception as error:  # a damaged file can fail in any of these libraries' layers
            if is_out_of_memory(error):
                raise
            cause = f"damaged, locked, or not what its name says ({error})"
            raise InputError(f"{path}: {cause}") from error
    else:
        source = decode(path.read_bytes(), str(path), encoding, "save it as UTF-8")

    text = re.sub(r"data:[\w/+.-]+;base64,[\w+/=]+", "", source)  # an inline picture
    if len(text) > 4 * MAX_CHARACTERS:
        raise too_long(path)
    text = with_whole_words(text)
    if suffix in MARKDOWN:
        text = from_markdown(text)
    elif suffix in HTML:
        text = from_html(text)
    if not text.strip():
        raise InputError(
            f"{path}: holds no text; if it is a scan, run text recognition on it first"
        )
    return text, source


def too_long(name: object) -> InputError:
    return InputError(f"{name}: is over the limit of {MAX_CHARACTERS:,} characters")


def give(questions: list[Question], files: list[str] | None, encoding: str) -> list[Question]:
    """The documents, in order, become the passage of each question that has none."""
    if not files:
        return questions
    texts, sources = zip(*(read(Path(file), encoding) for file in files))
    text, source = "\n\n".join(texts), "\n\n".join(sources)
    if len(text) > MAX_CHARACTERS:
        raise too_long(" with ".join(files))
    if all(q.passage.strip() for q in questions):
        warn("--document does nothing where every question has a passage of its own")
    return [
        q if q.passage.strip() else replace(q, passage=text, document=source) for q in questions
    ]
