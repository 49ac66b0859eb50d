"""Fetches a model or an adapter from the hub into its cache."""

import glob
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import errors
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import WeakFileLock, build_hf_headers  # type: ignore[attr-defined]

from heedful_model.checkpoint import files
from heedful_model.checkpoint.adapter_config import read_adapter_config
from heedful_model.checkpoint.families import family_of
from heedful_model.checkpoint.settings import Settings
from heedful_model.errors import LoadError


def download(repo: str, revision: str | None) -> Path:
    """Fetches only the files that we read: a repository often holds its weights in five formats."""
    small = list(files.SMALL_FILES)
    with _explaining(repo, revision):
        snapshot = Path(hub.snapshot_download(repo, revision=revision, allow_patterns=small))
    weights = files.ADAPTER_WEIGHTS
    if not read_adapter_config(snapshot):
        family_of(Settings.read(snapshot / "config.json"))  # refuse before gigabytes are fetched
        weights = files.WEIGHT_FILES
    # There is no listing if the hub is out of reach, and another program filled the cache.
    with suppress(errors.CachedRepoTreeNotFoundError):
        listed = {file.path for file in hub.get_cached_repo_tree(repo, revision=snapshot.name)}
        if first := next((name for name in weights if name in listed), None):
            _fetch(repo, snapshot, [first])
            _fetch(repo, snapshot, [shard.name for shard in files.shards_of(snapshot / first)])
    files.weight_files(snapshot, weights)  # refuses a snapshot that lacks any
    return snapshot


def _fetch(repo: str, snapshot: Path, names: Sequence[str]) -> None:
    if missing := [name for name in names if not (snapshot / name).exists()]:
        with _explaining(repo, snapshot.name):
            _resume(repo, snapshot, missing)
            patterns = list(map(glob.escape, missing))
            hub.snapshot_download(repo, revision=snapshot.name, allow_patterns=patterns)


def _resume(repo: str, snapshot: Path, names: Sequence[str]) -> None:
    """Completes what killed downloads left of these files, and deletes what they left of others.

    The library writes blobs/SHA256.RANDOM.incomplete, and never looks at it again.
    """
    storage = snapshot.parents[1]
    if not (parts := list(storage.glob("blobs/*.incomplete"))):
        return
    urls = (hub.hf_hub_url(repo, name, revision=snapshot.name) for name in names)
    remote = {(about := hub.get_hf_file_metadata(url)).etag: (url, about.size) for url in urls}
    for part in parts:
        blob = part.with_name(part.name.partition(".")[0])
        lock = storage.parent / ".locks" / storage.name / f"{blob.name}.lock"
        lock.parent.mkdir(parents=True, exist_ok=True)
        with suppress(TimeoutError), WeakFileLock(lock, timeout=0.1):  # held while it downloads
            url, size = remote.get(blob.name, ("", None))
            if size and part.exists() and part.stat().st_size <= size and not blob.exists():
                with part.open("a+b") as file:
                    headers, done = build_hf_headers(), file.tell()
                    http_get(url, file, resume_size=done, headers=headers, expected_size=size)
                    file.seek(0)
                    if hashlib.file_digest(file, "sha256").hexdigest() == blob.name:
                        part.rename(blob)
            part.unlink(missing_ok=True)


@contextmanager
def _explaining(repo: str, revision: str | None) -> Iterator[None]:
    """Turns the library's errors into advice."""
    try:
        yield
    except errors.GatedRepoError as error:
        advice = "the account of HF_TOKEN has no access; ask for it"
        if error.response.status_code == 401:
            advice = "set HF_TOKEN to the token of an account that has been given access"
        raise LoadError(f"it is gated: {advice} at huggingface.co/{repo}") from error
    except errors.RevisionNotFoundError as error:
        raise LoadError(f"the hub has no revision {revision} of {repo}") from error
    except errors.RepositoryNotFoundError as error:
        raise LoadError(
            "there is no such folder, and the hub has no such model; if it is private, set HF_TOKEN"
        ) from error
    except errors.LocalEntryNotFoundError as error:
        cause = files.describe(error.__cause__ or error)
        raise LoadError(
            f"it is no folder, is not wholly cached, and the hub did not provide it ({cause})"
        ) from error
    except Exception as error:  # the library lets its HTTP client's errors through
        raise LoadError(f"the download failed ({files.describe(error)})") from error
