"""Against a server on this machine. The publishers' addresses are never contacted."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from conftest import parse

from nanomrc.errors import InputError
from nanomrc.sets import downloads, sources

DIALOGUE = [[["M: Hi."], [{"question": "Who?", "choice": ["he", "she"], "answer": "he"}], "1"]]


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        fault = self.server.fault if self.path == "/dev.json" else None
        if fault == "missing":
            return self.send_error(404)
        body = b"<html>Sign in</html>" if fault == "page" else json.dumps(DIALOGUE).encode()
        body = body.replace(b"Who", b"How") if fault == "changed" else body
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[:9] if fault == "cut" else body)


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.asked, server.fault = [], None
        urls = [f"http://127.0.0.1:{server.server_port}/{s}.json" for s in ("train", "dev")]
        monkeypatch.setattr(downloads, "PUBLIC", {"dream": urls})
        published = 1, downloads.digest(parse(json.dumps(DIALOGUE).encode(), "f"))
        monkeypatch.setattr(
            downloads, "PUBLISHED", {"dream": {"train": published, "dev": published}}
        )
        monkeypatch.setenv("NANOMRC_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "*")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_set_is_downloaded_once(server, capsys):
    first = sources.load("dream")
    assert first.name == "dream" and first.splits["dev"][0].options == ["he", "she"]
    assert "train.json: 100%" in capsys.readouterr().err
    assert sources.load("dream") == first and server.asked == ["/train.json", "/dev.json"]


@pytest.mark.parametrize(
    "fault, cause",
    [("missing", "Not Found"), ("cut", "JSON"), ("page", "HTML"), ("changed", "published")],
)
def test_a_failure_says_what_to_do_and_spoils_nothing(server, tmp_path, fault, cause):
    server.fault = fault
    with pytest.raises(InputError, match=f"^dream: .*{cause}.*dev.json by hand.*cache.*--data"):
        sources.load("dream")
    assert [file.name for file in (tmp_path / "cache").rglob("*")] == ["dream"]
    server.fault = None
    assert list(sources.load("dream").splits) == ["train", "dev"]


def test_a_silent_server_times_out(server, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        downloads.PUBLIC["dream"] = [f"http://127.0.0.1:{silent.getsockname()[1]}/train.json"]
        monkeypatch.setattr(downloads, "TIMEOUT", 0.1)
        with pytest.raises(InputError, match="timed out"):
            sources.load("dream")


@pytest.mark.parametrize("folder", ["cache/dream", "dream"])
def test_files_supplied_by_hand_are_used(server, tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True)
    for split in ("train", "dev"):
        (tmp_path / folder / f"{split}.json").write_text(json.dumps(DIALOGUE * 2))
    assert len(sources.load("dream").splits["dev"]) == 2 and not server.asked
