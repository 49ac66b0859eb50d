"""What is timed, and what a timing holds."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.corpora import Corpus


@dataclass(frozen=True)
class Work:
    model: str
    corpus: Corpus
    clients: int  # 1 is one source at a time. Otherwise, rivals get all at once, to sort and batch.
    beams: int | None  # None leaves all decoding options to the checkpoint


class Answer(NamedTuple):
    text: str
    source_tokens: int
    tokens: int
    seconds: float | None  # None where all sources are handed over at once


@dataclass(frozen=True)
class Timing:
    answers: list[Answer]
    seconds: float
    peak_bytes: int

    @property
    def tokens(self) -> int:
        return sum(answer.tokens for answer in self.answers)

    @property
    def rate(self) -> float:
        return self.tokens / self.seconds


def reset_peak(*pids: int) -> None:
    for pid in pids:
        if (path := Path(f"/proc/{pid}/clear_refs")).exists():
            path.write_text("5")


def peak_bytes(pid: int) -> int:
    """The most resident memory since `reset_peak`. Outside Linux, the current size."""
    if not (path := Path(f"/proc/{pid}/status")).exists():
        return int(psutil.Process(pid).memory_info().rss)
    return 1024 * int(path.read_text().partition("VmHWM:")[2].split()[0])
