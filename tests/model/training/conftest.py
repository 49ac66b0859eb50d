import pytest
import torch
from click.testing import CliRunner

from heedful_model.cli import command
from tests.training import arguments


@pytest.fixture(scope="module")
def train():
    """Runs the command in this process, which spares importing torch. Returns what it said."""

    def run(output, *flags, status=0, **files):
        result = CliRunner().invoke(
            command,
            arguments(output, *flags, **files),
            standalone_mode=False,
            catch_exceptions=False,
        )
        assert (result.exit_code, result.stdout) == (status, "")
        return result.stderr

    threads = torch.get_num_threads()
    yield run
    torch.set_num_threads(threads)
