"""From a hub id or a folder to the folders that hold a model's files."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from heedful_model.checkpoint import files
from heedful_model.checkpoint.adapter_config import read_adapter_config
from heedful_model.checkpoint.download import download
from heedful_model.checkpoint.families import family_of
from heedful_model.checkpoint.settings import Settings
from heedful_model.errors import LoadError

_HUB_ID = re.compile(r"(?P<repo>\w[\w.-]*(/\w[\w.-]*)?)(@(?P<revision>\S+))?")


@dataclass(frozen=True)
class Checkpoint:
    source: str = field(compare=False)  # FOLDER or HUB_ID[@REVISION]
    folder: Path  # with the tokenizer's files
    weights: Path  # the folder with config.json and the full weights
    revision: str  # a commit on the hub, or a folder's digest; ADAPTER+BASE if those are apart
    adapter: Path | None = None
    base: "Checkpoint | None" = None  # of an adapter that has no weights beside it


def locate_base(name: str, revision: str | None) -> Checkpoint:
    folder, commit = _find(name, revision)
    if (folder / files.ADAPTER_CONFIG).exists():
        raise LoadError("it has an adapter of its own")
    return _whole(name, folder, commit)


def locate(
    source: str, find_base: Callable[[str, str | None], Checkpoint] = locate_base
) -> Checkpoint:
    """Finds FOLDER or HUB_ID[@REVISION]. A folder wins, and never touches the network.

    As in Transformers, an adapter is for the weights beside it only in a folder.
    """
    folder, commit = _find(source)
    adapter = read_adapter_config(folder)
    has_base = not commit and any((folder / name).exists() for name in files.WEIGHT_FILES)
    if adapter is None or has_base:
        return _whole(source, folder, commit, folder if adapter else None)

    name, pin = (adapter.values.get(key) for key in ("base_model_name_or_path", "revision"))
    if not name or not isinstance(name, str):
        raise adapter.refuse("base_model_name_or_path", "it must name the adapter's base model")
    try:
        base = find_base(name, pin)
    except LoadError as error:
        raise LoadError(f"it is an adapter for {name}, and {error}") from error
    has_tokenizer = any((folder / x).exists() for x in ("tokenizer_config.json", "tokenizer.json"))
    revision = f"{commit or files.digest(folder)}+{base.revision}"
    tokenizer = folder if has_tokenizer else base.folder
    return Checkpoint(source, tokenizer, base.weights, revision, folder, base)


def _find(source: str, revision: str | None = None) -> tuple[Path, str]:
    """A folder, and its commit if it is from the hub."""
    path = Path(source).expanduser()
    if path.is_dir():
        return path, ""
    if path.exists():
        raise LoadError("it is a file; give the folder that holds config.json")
    if not (match := _HUB_ID.fullmatch(source)):
        raise LoadError("there is no such folder")
    snapshot = download(match["repo"], match["revision"] or revision)
    return snapshot, snapshot.name


def _whole(source: str, folder: Path, commit: str, adapter: Path | None = None) -> Checkpoint:
    family_of(Settings.read(folder / "config.json"))  # refuse before gigabytes are hashed
    return Checkpoint(source, folder, folder, commit or files.digest(folder), adapter)
