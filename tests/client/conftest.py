import socket

import pytest

from heedful._transport import retries


@pytest.fixture
def nowhere(monkeypatch):
    """An address that refuses connections: the port is ours, but nothing listens on it."""
    monkeypatch.setattr(retries, "PATIENCE", 0.01)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"
