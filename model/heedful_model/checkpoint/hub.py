"""From a hub id or a folder to the folders that hold a model's files."""

import re
from dataclasses import dataclass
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
    folder: Path  # with the tokenizer's files
    base: Path  # with config.json and the full weights. Only with an adapter is it another folder.
    revision: str  # a commit on the hub, or a folder's digest; ADAPTER+BASE if those are apart
    adapter: Path | None = None


def locate(source: str) -> Checkpoint:
    """Finds FOLDER or HUB_ID[@REVISION]. A folder wins, and never touches the network.

    As in Transformers, an adapter is for the weights beside it only in a folder.
    """
    folder, commit = _find(source)
    adapter = read_adapter_config(folder)
    has_base = not commit and any((folder / name).exists() for name in files.WEIGHT_FILES)
    if adapter is None or has_base:
        return _whole(folder, commit, folder if adapter else None)

    name, pin = (adapter.values.get(key) for key in ("base_model_name_or_path", "revision"))
    if not name or not isinstance(name, str):
        raise adapter.refuse("base_model_name_or_path", "it must name the adapter's base model")
    try:
        base_folder, base_commit = _find(name, pin)
        if (base_folder / files.ADAPTER_CONFIG).exists():
            raise LoadError("it has an adapter of its own")
        base = _whole(base_folder, base_commit)
    except LoadError as error:
        raise LoadError(f"it is an adapter for {name}, and {error}") from error
    has_tokenizer = any((folder / x).exists() for x in ("tokenizer_config.json", "tokenizer.json"))
    revision = f"{commit or files.digest(folder)}+{base.revision}"
    return Checkpoint(folder if has_tokenizer else base.folder, base.folder, revision, folder)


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


def _whole(folder: Path, commit: str, adapter: Path | None = None) -> Checkpoint:
    family_of(Settings.read(folder / "config.json"))  # refuse before gigabytes are hashed
    return Checkpoint(folder, folder, commit or files.digest(folder), adapter)
