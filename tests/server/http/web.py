"""A stock HTTP client's view of the server."""

import json
import socket
import urllib.error
import urllib.request
from email.message import Message
from typing import NamedTuple

ENDLESS = {"text": "x", "decoding": {"min_new_tokens": 1024, "num_beams": 16}}


class Response(NamedTuple):
    status: int
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def events(self):
        assert self.headers.get_content_type() == "text/event-stream"
        lines = self.body.decode().splitlines()
        return [json.loads(line[6:]) for line in lines if line.startswith("data: ")]

    @property
    def refusal(self):
        return self.status, self.json["error"]["reason"]


def send(server, path, body=None, method=None, **headers):
    """A dict goes as JSON, and anything else as it is."""
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    request = urllib.request.Request(server.url + path, data, headers, method=method)
    try:
        response = urllib.request.urlopen(request)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return Response(response.status, response.headers, response.read())


def connect(server, data=b""):
    host, port = server.url.removeprefix("http://").split(":")
    connection = socket.create_connection((host, port), timeout=60)
    connection.sendall(data)
    return connection


def post(path, body, more=""):
    """The bytes of a request."""
    data = json.dumps(body)
    head = f"POST {path} HTTP/1.1\r\nhost: x\r\ncontent-length: {len(data)}\r\n{more}\r\n"
    return (head + data).encode()


def until_closed(connection):
    with connection, connection.makefile("rb") as file:
        try:
            return file.read()
        except ConnectionResetError:
            return b""
