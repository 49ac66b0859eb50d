"""How failures inside the server reach callers."""

import grpc
import pytest

from heedful_model.errors import NonFiniteError, OutOfDeviceMemory
from heedful_server.status import status_of


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (NonFiniteError(), "not finite"),
        (OutOfDeviceMemory(), "out of memory"),
        (KeyError("secret"), "its log"),
    ],
)
def test_an_internal_error_names_the_request_and_leaks_nothing(error, said):
    status = status_of(error, "abc123")
    assert status.code == grpc.StatusCode.INTERNAL
    assert "abc123" in status.message
    assert said in status.message
    assert "secret" not in repr(status)
