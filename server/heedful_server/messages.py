"""All that passes between a front end and the engine. It is plain data, so it can cross a pipe.

Times are those of time.monotonic(), which all processes of a machine share.
"""

import math
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple, TypeAlias

from heedful_model.checkpoint.architecture import Architecture
from heedful_model.decoding.defaults import Defaults
from heedful_model.decoding.task import Outcome, Task


class Priority(IntEnum):
    HIGH = 0
    NORMAL = 1
    LOW = 2

    @property
    def label(self) -> str:
        return self.name.lower()


class Origin(NamedTuple):
    """Whose a request is. All the requests of one call have the same."""

    front_end: int
    call: str  # Unlike its request id, no other call has the same.
    caller: str  # its key or, without keys, its connection
    priority: Priority = Priority.NORMAL
    deadline: float = math.inf
    limit: int | None = None  # the most requests that the caller may have with one model


class Submit(NamedTuple):
    id: int  # No two front ends use the same.
    model: str  # its key
    task: Task
    origin: Origin
    arrived: float
    streams: bool = False  # whether to report progress
    refusable: bool = True  # False for the later requests of a call that was accepted


class Forget(NamedTuple):
    """Cancels a request. After its ending, says that its maps have been sent and take no memory."""

    id: int


class FrontEndGone(NamedTuple):
    """Forgets all of its requests."""

    front_end: int


class ModelInfo(NamedTuple):
    key: str  # In a reload, two versions of a model have the same name, but not the same key.
    name: str
    source: str  # FOLDER or HUB_ID[@REVISION]
    folder: Path
    revision: str
    architecture: Architecture
    defaults: Defaults
    backend: str
    device: str
    precision: str
    isa: str
    cache_slots: int


class Ready(NamedTuple):
    """The models to serve from now on."""

    models: list[ModelInfo]  # the default one first


class Ending(NamedTuple):
    id: int
    outcome: Outcome | Exception
    started_at: float | None = None
    first_token_at: float | None = None
    encoded_at: float | None = None
    ended_at: float | None = None


class StepReport(NamedTuple):
    """One front end's news of one model, sent after each step that made any."""

    front_end: int
    model: str  # its key
    running: list[int]  # by priority, how many of its requests are in the batch
    progress: dict[int, list[int]]  # by id, the tokens that have just become certain
    endings: list[Ending]


class EngineFailed(NamedTuple):
    """It could not load, or has crashed or stalled. No other message follows."""

    reason: str


ToEngine: TypeAlias = Submit | Forget | FrontEndGone
FromEngine: TypeAlias = Ready | StepReport | EngineFailed
