"""Downloads, from a stand-in for the hub on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from heedful_model.checkpoint.hub import locate
from heedful_model.errors import LoadError

COMMIT = "c0ffee" + "0" * 34


@pytest.fixture
def hub(tiny, tmp_path, monkeypatch):
    """Serves a tiny T5. Returns the status and headers that it gives for a file that it lacks."""
    folder, lacking = tiny("t5"), {"status": 404, "headers": {}}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            file = folder / self.path.rpartition("/")[2]
            data = file.read_bytes() if file.exists() else b""
            self.send_response(200 if data else lacking["status"])
            found = {"ETag": hashlib.sha256(data).hexdigest(), "X-Repo-Commit": COMMIT}
            headers = found if data else lacking["headers"]
            for name, value in (headers | {"Content-Length": len(data)}).items():
                self.send_header(name, value)
            self.end_headers()
            return data

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        yield lacking
        server.shutdown()


@pytest.mark.parametrize("headers", [{"X-Error-Code": "EntryNotFound"}, {}], ids=["hub", "mirror"])
def test_a_model_downloads_though_it_lacks_optional_files(hub, tiny, headers):
    hub["headers"] = headers
    checkpoint = locate("ours/tiny")
    assert checkpoint.revision == COMMIT
    name = "model.safetensors"
    assert (checkpoint.folder / name).read_bytes() == (tiny("t5") / name).read_bytes()


def test_a_refused_file_is_not_taken_for_an_absent_one(hub):
    hub["status"] = 403
    with pytest.raises(LoadError, match="403"):
        locate("ours/tiny")
