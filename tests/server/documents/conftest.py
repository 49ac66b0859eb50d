import pytest

from benchmarks.harness.scripted import Scripted
from tests.local import T5


@pytest.fixture(scope="session")
def scripted(local):
    """The whole reply for a file, with a function in the model's place."""
    pipeline = Scripted(local(T5, "int8").served)

    def reply(file, kind="text", model=str.upper, language="de", **fields):
        how = {"target_language": language}
        return pipeline.translate(file, model, format=f"FORMAT_{kind.upper()}", input=how, **fields)

    return reply


@pytest.fixture(scope="session")
def translate(scripted):
    """Only the text of that reply."""
    return lambda *arguments, **options: scripted(*arguments, **options).text


@pytest.fixture(scope="session")
def german(client):
    """The whole document, from t5-small."""
    return lambda text, **options: client.generate_document(
        text, **{"target_language": "de"} | options
    )
