"""A stand-in for the hub on loopback, which serves folders as repositories, and lists none."""

import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c0ffee" + "0" * 34
_FILE = re.compile(r"/(?P<repo>\w+/\w+)/resolve/(?P<revision>\w+)/(?P<name>.+)")


class Hub(ThreadingHTTPServer):
    def __init__(self, repos):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repos = repos  # from a hub id to a folder
        self.token = None  # makes all of them private
        self.refusals = {}  # from a file's name to a status and an error code
        self.absent = "EntryNotFound"  # the error code of a missing file; a mirror gives none
        self.stall = None  # a file's name, and how many of its bytes to send
        self.asked, self.sent = [], {}  # the paths requested, and the bytes sent of each file
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.asked.append(self.path)
        if not (match := _FILE.match(self.path)):
            self.refuse(404)
            return
        asked = match.groupdict()
        folder, name = hub.repos.get(asked["repo"]), asked["name"]
        if not folder or (hub.token and self.headers["Authorization"] != f"Bearer {hub.token}"):
            self.refuse(401, "RepoNotFound")
        elif asked["revision"] not in ("main", "v2", COMMIT):
            self.refuse(404, "RevisionNotFound")
        elif name in hub.refusals:
            self.refuse(*hub.refusals[name])
        elif (folder / name).exists():
            self.send_file(folder / name)
        else:
            self.refuse(404, hub.absent)

    do_HEAD = do_GET

    def send_file(self, path):
        hub, data = self.server, path.read_bytes()
        headers = {"ETag": hashlib.sha256(data).hexdigest(), "X-Repo-Commit": COMMIT}
        start = int(re.search(r"\d+", self.headers.get("Range", "0"))[0])
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        if self.command == "GET":
            hub.sent[path.name] = hub.sent.get(path.name, 0) + len(data) - start
            if hub.stall and hub.stall[0] == path.name:
                self.reply(200, data[: hub.stall[1]], headers | {"Content-Length": len(data)})
                self.rfile.read()  # until the caller has gone
                return
        self.reply(206 if start else 200, data[start:], headers)

    def refuse(self, status, code=""):
        self.reply(status, b"", {"X-Error-Code": code, "X-Repo-Commit": COMMIT})

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
