import shutil
import time
from types import SimpleNamespace

import pytest
from huggingface_hub import constants
from huggingface_hub.utils import _http

from tests.hub import Hub


@pytest.fixture
def copy(tiny, tmp_path):
    return lambda family: shutil.copytree(tiny(family), tmp_path / family)


@pytest.fixture
def hub(copy, tmp_path, monkeypatch):
    """Has a tiny T5 as ours/tiny. The cache starts empty, and retries do not wait."""
    with Hub({"ours/tiny": copy("t5")}) as hub:
        settings = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": tmp_path / "cache", "HF_TOKEN": "ours"}
        for name, value in settings.items():
            monkeypatch.setenv(name, str(value))
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        hasty = SimpleNamespace(**vars(time) | {"sleep": lambda seconds: None})
        monkeypatch.setattr(_http, "time", hasty)
        yield hub
