"""From a hub id or a folder to a folder of files."""

import re
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

from heedful_model.checkpoint.families import family_of
from heedful_model.checkpoint.files import TOKENIZER_FILES, WEIGHT_FILES, shards_of
from heedful_model.checkpoint.settings import Settings
from heedful_model.errors import LoadError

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
    try:
        config = _fetch_config(repo, revision)
        family_of(Settings.read(config))  # refuse before gigabytes have been fetched
        _fetch_the_rest(repo, config.parent)
    except LoadError:
        raise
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
    except Exception as error:  # the library lets its HTTP client's errors through
        raise LoadError(f"the download failed: {error}") from error
    return Checkpoint(config.parent, revision=config.parent.name)


def _fetch_config(repo: str, revision: str | None) -> Path:
    """Its folder is named after the commit. A branch may have moved, but a commit cannot."""
    cached = try_to_load_from_cache(repo, "config.json", revision=revision)
    if isinstance(cached, str) and Path(cached).parent.name == revision:
        return Path(cached)
    return Path(hf_hub_download(repo, "config.json", revision=revision))


def _fetch_the_rest(repo: str, snapshot: Path) -> None:
    """Once a commit has been fetched, this asks the hub nothing."""

    def is_known(name: str) -> bool:
        """The cache also remembers which files a commit does not have."""
        return try_to_load_from_cache(repo, name, revision=snapshot.name) is not None

    def fetch(name: str) -> bool:
        if not is_known(name):
            try:
                hf_hub_download(repo, name, revision=snapshot.name)
            except errors.EntryNotFoundError as error:
                if not _is_absent(error):
                    raise
        return (snapshot / name).exists()

    try:
        for name in ("generation_config.json", *TOKENIZER_FILES):
            fetch(name)
        if weights := next(filter(fetch, WEIGHT_FILES), None):
            for shard in shards_of(snapshot / weights):
                fetch(shard.name)
    except errors.LocalEntryNotFoundError:
        # The hub is out of reach. A cache that another library filled may still be enough.
        has_weights = any((snapshot / name).exists() for name in WEIGHT_FILES)
        if not (has_weights and is_known("generation_config.json")):
            raise


def _is_absent(error: errors.EntryNotFoundError) -> bool:
    """A mirror may answer with a bare 404, which the library takes for an outage."""
    answer = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
    return isinstance(answer, errors.HfHubHTTPError) and answer.response.status_code == 404
