"""All that passes between a front end and the engine. It is plain data, so it can cross a pipe.

Times are those of time.monotonic(), which all processes of a machine share.
"""

from pathlib import Path
from typing import NamedTuple, TypeAlias

from heedful_model.checkpoint.architecture import Architecture
from heedful_model.decoding.defaults import Defaults
from heedful_model.decoding.task import Outcome, Task


class Submit(NamedTuple):
    id: int
    model: str
    task: Task
    arrived: float
    streams: bool  # whether to report progress


class Cancel(NamedTuple):
    """The request is forgotten before the next step, and gets no ending."""

    id: int
    model: str


class ModelInfo(NamedTuple):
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
    models: list[ModelInfo]  # the default one first


class Ending(NamedTuple):
    id: int
    outcome: Outcome | Exception
    started_at: float | None
    first_token_at: float | None


class StepReport(NamedTuple):
    """Sent after each step that changed any of this."""

    model: str
    running: int  # requests in the batch
    progress: dict[int, tuple[int, ...]]  # by id, the tokens that have just become certain
    endings: list[Ending]


class EngineFailed(NamedTuple):
    """It could not load, or has crashed or stalled. No other message follows."""

    reason: str


ToEngine: TypeAlias = Submit | Cancel
FromEngine: TypeAlias = Ready | StepReport | EngineFailed
