"""A model as the front end offers it: with its tokenizer, its limits and its queue."""

from dataclasses import dataclass
from itertools import chain

from heedful.v1 import inference_pb2 as pb
from heedful_model.alignment.calibration import Calibration, read_calibration, usual_calibration
from heedful_model.decoding.resolve import Limits
from heedful_model.errors import LoadError
from heedful_model.tokenizer import Tokenizer, load_tokenizer
from heedful_server.config import MAX_REQUEST_BYTES, MIB, Config
from heedful_server.frontend.admission import Queue
from heedful_server.messages import ModelInfo

# For models that have no position table to set a limit.
_SOURCE_TOKENS, _NEW_TOKENS = 4096, 1024


@dataclass(frozen=True)
class ServedModel:
    info: ModelInfo
    tokenizer: Tokenizer
    language_codes: tuple[str, ...]  # of sources and of targets
    calibration: Calibration
    queue: Queue
    limits: Limits
    max_source_tokens: int
    max_attention_bytes: int


def serve_model(info: ModelInfo, config: Config, running: list[int]) -> ServedModel:
    """`running` counts this front end's requests in the model's batch, by priority."""

    def limit(asked: int | None, fallback: int) -> int:
        table = info.architecture.max_positions
        return min(asked or table, table) if table else asked or fallback

    try:
        tokenizer = load_tokenizer(info.folder, info.architecture.family)
    except LoadError as error:
        raise LoadError(f"cannot load {info.source}: {error}") from error
    new_tokens = limit(config.max_new_tokens, _NEW_TOKENS)
    return ServedModel(
        info=info,
        tokenizer=tokenizer,
        language_codes=tuple(sorted(set(chain(tokenizer.languages, *tokenizer.pairs)) - {""})),
        calibration=calibration_of(info, config),
        queue=Queue(config.max_queue, config.max_queue_mib * MIB // config.front_ends, running),
        limits=Limits(info.architecture.vocab_size, new_tokens, config.max_beams),
        max_source_tokens=limit(config.max_source_tokens, _SOURCE_TOKENS),
        max_attention_bytes=config.max_attention_mib * MIB,
    )


def calibration_of(info: ModelInfo, config: Config) -> Calibration:
    for name, path in config.alignment:
        if info.name == (name or config.model[0].name):
            try:
                return read_calibration(path, info.architecture)
            except LoadError as error:
                raise LoadError(f"cannot use --alignment for {info.name}: {error}") from error
    return usual_calibration(info.architecture, info.source.partition("@")[0], info.revision)


def describe(served: ServedModel) -> pb.Model:
    info, architecture = served.info, served.info.architecture
    return pb.Model(
        name=info.name,
        revision=info.revision,
        family=architecture.family,
        device=info.device,
        precision=info.precision,
        backend=info.backend,
        isa=info.isa,
        vocab_size=architecture.vocab_size,
        d_model=architecture.d_model,
        encoder_layers=architecture.encoder.layers,
        decoder_layers=architecture.decoder.layers,
        encoder_heads=architecture.encoder.heads,
        decoder_heads=architecture.decoder.heads,
        languages=served.tokenizer.languages,
        language_pairs=[pb.LanguagePair(source=a, target=b) for a, b in served.tokenizer.pairs],
        calibrated=served.calibration.calibrated,
        limits=pb.Limits(
            max_source_tokens=served.max_source_tokens,
            max_new_tokens=served.limits.max_new_tokens,
            max_beams=served.limits.max_beams,
            max_request_bytes=MAX_REQUEST_BYTES,
            max_queue=served.queue.capacity,
            max_attention_bytes=served.max_attention_bytes,
            cache_tokens=info.cache_slots,
        ),
    )
