"""From a hub id or a folder to a folder of files."""

import re
from dataclasses import dataclass
from pathlib import Path

from heedful_model.errors import LoadError
from heedful_model.families import family_of
from heedful_model.settings import Settings
from heedful_model.tensors import WEIGHT_FILES, shards_of
from heedful_model.text import TOKENIZER_FILES

_HUB_ID = re.compile(r"(?P<repo>\w[\w.-]*(/\w[\w.-]*)?)(@(?P<revision>\S+))?")


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    revision: str  # the commit on the hub, or empty for a user's folder


def locate(source: str) -> Checkpoint:
    """Finds FOLDER or HUB_ID[@REVISION]. A folder wins, and never touches the network."""
    path = Path(source).expanduser()
    if path.is_dir():
        return Checkpoint(path, revision="")
    if path.exists():
        raise LoadError("it is a file; give the folder that holds config.json")
    if not (match := _HUB_ID.fullmatch(source)):
        raise LoadError("there is no such folder")
    return _download(match["repo"], match["revision"])


def _download(repo: str, revision: str | None) -> Checkpoint:
    """Fetches only the files that we read: a repository often holds its weights in five formats."""
    from huggingface_hub import errors, hf_hub_download

    def fetch(name: str, revision: str | None) -> Path:
        return Path(hf_hub_download(repo, name, revision=revision))

    def fetch_if_present(name: str) -> bool:
        try:
            # Given a commit, the library answers from its cache, for absent files too.
            return (folder / name).exists() or fetch(name, folder.name).exists()
        except errors.EntryNotFoundError:
            return False

    try:
        config = fetch("config.json", revision)
        folder = config.parent
        family_of(Settings.read(config))  # refuse before gigabytes have been fetched
        for name in ("generation_config.json", *TOKENIZER_FILES):
            fetch_if_present(name)
        if weights := next(filter(fetch_if_present, WEIGHT_FILES), None):
            for shard in shards_of(folder / weights):
                fetch_if_present(shard.name)
    except errors.RevisionNotFoundError as error:
        raise LoadError(f"the hub has no revision {revision} of {repo}") from error
    except errors.RepositoryNotFoundError as error:
        raise LoadError(
            "there is no such folder, and the hub has no such model; "
            "if it is private or gated, set HF_TOKEN"
        ) from error
    except errors.LocalEntryNotFoundError as error:
        cause = str(error.__cause__ or "offline mode is on").strip().partition("\n")[0]
        raise LoadError(
            f"there is no such folder or cached model, and the hub did not provide it ({cause})"
        ) from error
    except (OSError, ValueError) as error:
        raise LoadError(f"the download failed: {' '.join(str(error).split())}") from error
    return Checkpoint(folder, revision=folder.name)
