import socket

import pytest


@pytest.fixture
def nowhere():
    """An address that refuses connections: the port is ours, but nothing listens on it."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"
