"""The server's settings, as cli.py has checked them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

MIB = 1 << 20
MAX_REQUEST_BYTES = 4 * MIB
TICK_SECONDS = 0.25  # between two heartbeats, and between two looks at anything that is watched


class ModelSource(NamedTuple):
    name: str
    source: str  # FOLDER or HUB_ID[@REVISION]


@dataclass(frozen=True)
class Config:
    model: tuple[ModelSource, ...]
    models_file: Path | None  # With it, `model` is what the file had at the start.
    host: str
    port: int
    http_port: int | None
    allow_origin: tuple[str, ...]  # patterns, in which * is any text
    metrics_port: int
    device: Literal["auto", "cpu", "cuda"]
    threads: int
    front_ends: int
    precision: Literal["auto", "int8", "float32", "bfloat16", "float16"]
    isa: str | None
    require_fast_backend: bool
    max_queue: int
    max_queue_mib: int
    max_source_tokens: int | None
    max_new_tokens: int | None
    max_beams: int
    max_attention_mib: int
    attention_budget_mib: int
    cache_mib: int | None
    alignment: tuple[tuple[str | None, Path], ...]  # None names the default model
    api_key_file: Path | None
    tls_cert: Path | None
    tls_key: Path | None
    tls_client_ca: Path | None
    drain_seconds: float
    stall_seconds: float
    max_send_seconds: float
    max_connection_seconds: int
    log_format: Literal["json", "text"]
    private_socket: Path | None  # With it, the server opens no port, and exits with its parent.
    joins_port: bool = False  # whether another front end has already checked the ports
