"""The server's settings, as cli.py has checked them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

MIB = 1 << 20
MAX_REQUEST_BYTES = 4 * MIB


class ModelSource(NamedTuple):
    name: str
    source: str  # FOLDER or HUB_ID[@REVISION]


@dataclass(frozen=True)
class Config:
    model: tuple[ModelSource, ...]
    host: str
    port: int
    metrics_port: int
    threads: int
    precision: Literal["auto", "int8", "float32", "bfloat16", "float16"]
    isa: str | None
    require_fast_backend: bool
    max_queue: int
    max_source_tokens: int | None
    max_new_tokens: int | None
    max_beams: int
    max_attention_mib: int
    cache_mib: int
    alignment: tuple[tuple[str | None, Path], ...]  # None names the default model
    drain_seconds: float
