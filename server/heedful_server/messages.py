"""All that passes between a front end and the engine. It is plain data, so it can cross a pipe.

Times are those of time.monotonic(), which all processes of a machine share. A `model` is the key
of a runner, which a base and its adapters share.
"""

import math
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple, Self, TypeAlias

from heedful_model.alignment.calibration import Calibration
from heedful_model.checkpoint.architecture import Architecture
from heedful_model.constraints.grammar import Spellings
from heedful_model.decoding.defaults import Defaults
from heedful_model.decoding.task import Outcome, Task
from heedful_server.errors import Overloaded

# When two priorities compete, the higher gets this many times as much as the lower.
PRIORITY_RATIO = 12


class Priority(IntEnum):
    HIGH = 0
    NORMAL = 1
    LOW = 2

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def price(self) -> int:
        """What a fair queue charges this priority for one unit of anything."""
        return int(PRIORITY_RATIO**self.value)


class Origin(NamedTuple):
    """Whose a call is, and how urgent."""

    front_end: int
    call: int  # No two calls have the same number, even on two front ends.
    caller: str  # its key or, without keys, its connection
    priority: Priority = Priority.NORMAL
    deadline: float = math.inf
    arrived: float = 0
    limit: int | None = None  # the most requests that the caller may have in progress on one runner
    name: str = ""  # of the model that it has called


class Shape(NamedTuple):
    """The sizes that a request's cost follows from. Lengths are in tokens."""

    source: int
    prompt: int
    min_length: int
    max_length: int
    rows: int

    @classmethod
    def of(cls, task: Task) -> Self:
        decoding, rules = task.decoding, task.decoding.rules
        lengths = len(task.source), len(decoding.prompt), rules.min_length, rules.max_length
        return cls(*lengths, decoding.width)


class Admit(NamedTuple):
    """Asks for a call to be admitted. It may be sent again when more of its cost is known."""

    model: str
    origin: Origin
    size: int  # in bytes
    shapes: Mapping[Shape, int]  # how many requests of each it has; empty until it has been read


class Submit(NamedTuple):
    """One request of a call. It is ignored if the call has been refused."""

    model: str
    call: int
    id: int
    task: Task
    arrived: float
    streams: bool = False  # whether to report progress
    vocabulary: str = ""  # if it has a grammar: the digest of the spellings that it is for


class Spell(NamedTuple):
    """Comes before a model's first constrained request, since the engine has no tokenizer."""

    model: str
    vocabulary: str  # their digest. An adapter may bring a tokenizer of its own.
    spellings: Spellings


class Forget(NamedTuple):
    """Cancels a request. After its ending, says that its maps no longer take any memory."""

    model: str
    id: int


class Leave(NamedTuple):
    """Ends a call, and forgets all of its requests."""

    model: str
    call: int


class Decision(NamedTuple):
    """Refuses a call, or admits one that has not been read. Any other is admitted in silence."""

    call: int
    refusal: Overloaded | None


class Progress(NamedTuple):
    id: int
    start: int  # how many tokens of the output come before these
    tokens: list[int]  # that have just become certain


class Ending(NamedTuple):
    id: int
    outcome: Outcome | Exception
    started_at: float | None = None
    first_token_at: float | None = None
    encoded_at: float | None = None
    ended_at: float | None = None


class ModelInfo(NamedTuple):
    """All that a front end needs to serve a model. It reads no file of its own."""

    key: str  # In a reload, two versions of a model have the same name, but not the same key.
    runner: str  # the key of the weights, queue, cache and batch that it runs on
    adapter: int  # its number there, or 0 if it adds nothing to those weights
    name: str
    base: str  # of an adapter: the name that it is served as, or else its source
    source: str  # FOLDER or HUB_ID[@REVISION]
    revision: str
    architecture: Architecture
    defaults: Defaults
    tokenizer_files: bytes
    calibration: Calibration
    backend: str
    device: str
    precision: str
    isa: str
    cache_slots: int
    max_rows: int

    @property
    def runner_name(self) -> str:
        """What metrics call its runner."""
        return self.base if self.adapter else self.name


class Ready(NamedTuple):
    """The models to serve from now on, the default one first."""

    models: list[ModelInfo]


class StepReport(NamedTuple):
    """What one step has changed. It goes from the engine's thread to the model's admission."""

    model: str
    started: list[int]
    news: list[Progress | Ending]


class EngineFailed(NamedTuple):
    """It could not load, or has crashed or stalled. No other message follows."""

    reason: str


ToAdmission: TypeAlias = Admit | Submit | Spell | Forget | Leave
ToFrontEnd: TypeAlias = Decision | Progress | Ending
FromEngine: TypeAlias = Ready | StepReport | EngineFailed
