"""Against a stand-in for the hub, on this machine."""

import json
import shutil
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest
from huggingface_hub import file_download

import tokenizer
from nanomrc.errors import InputError


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.rpartition("/")[2]
        file = self.server.folder / name
        status = self.server.faults.get(name, 200 if file.exists() else 404)
        content = file.read_bytes() if status == 200 else b""
        self.send_response(status)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", sha1(content).hexdigest())
        self.send_header("Content-Length", len(content))
        if status == 404:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def server(tiny_bert, tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.faults = shutil.copytree(tiny_bert, tmp_path / "files"), {}
        (server.folder / "tokenizer_config.json").write_text(json.dumps({"strip_accents": False}))
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(
            "nanomrc.pretrained.hub.hf_hub_download",
            lambda *names: file_download.hf_hub_download(*names, endpoint=address),
        )
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 10)  # not the shell's
        monkeypatch.setattr("time.sleep", lambda seconds: None)
        monkeypatch.setenv("no_proxy", "*")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_server_error_is_not_taken_for_a_missing_file(server):
    server.faults["tokenizer_config.json"] = 503
    with pytest.raises(InputError, match="cannot be downloaded.*the network"):
        tokenizer.load("teacher/reader")
    server.faults.clear()
    assert tokenizer.load("teacher/reader").settings["strip_accents"] is False


@pytest.mark.parametrize("status", [401, 403])
def test_a_private_model_gets_advice_on_logging_in(server, status):
    server.faults["config.json"] = status
    with pytest.raises(InputError, match="hf auth login"):
        tokenizer.load("teacher/reader")
