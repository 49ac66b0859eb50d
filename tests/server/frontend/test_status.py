"""How failures inside the server reach callers."""

import pytest

from heedful_model.errors import NonFiniteError, OutOfDeviceMemory
from heedful_server.frontend.status import status_of
from heedful_server.monitoring.logs import fault_fields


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
    assert status.code == "INTERNAL"
    assert "abc123" in status.message
    assert said in status.message
    assert "secret" not in repr(status)


@pytest.mark.parametrize(
    ("error", "logged"),
    [
        (IndexError("index 12 is out of bounds"), "index 12 is out of bounds"),
        (ValueError("cannot split Zoë’s diagnosis here"), "cannot split …’… … here"),
        (KeyError("Die Diagnose ist 'ernst'"), "…"),
        (ValueError("bad output 'Die Diagnose': it's cut"), "bad output …: it'… cut"),
        (ValueError("no slot for [8774, 1150, 5, 1]"), "no slot for …"),
        (AttributeError("'Step' has no attribute 'run'"), "'Step' has no attribute 'run'"),
        (TypeError("unexpected 'diagnosis'"), "unexpected '…'"),
    ],
)
def test_the_log_has_an_errors_message_without_the_users_text(error, logged):
    assert fault_fields(error, ["Zoë’s Diagnosis"])["error"] == logged
