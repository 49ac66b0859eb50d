"""From a request message to a task. All validation happens here, before any compute."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple, TypeAlias

from heedful.v1 import inference_pb2 as pb
from heedful_model.checkpoint.architecture import Side
from heedful_model.decoding.cache import outgrew_cache
from heedful_model.decoding.maps import HeadSelection, MapRequest, choose_indices
from heedful_model.decoding.options import (
    EarlyStopping,
    Options,
    check_bad_word_count,
    check_ids,
    invalid_option,
)
from heedful_model.decoding.resolve import Decoding, given, resolve_options
from heedful_model.decoding.task import Task
from heedful_model.errors import InputError
from heedful_model.tokenizer import Source
from heedful_model.tokenizer.codec import Span
from heedful_server.frontend.languages import use_own_codes
from heedful_server.frontend.models import ServedModel

GenerateRequest: TypeAlias = pb.GenerateRequest | pb.StreamGenerateRequest | pb.GenerateBatchRequest
ScoreRequest: TypeAlias = pb.ScoreRequest | pb.StreamScoreRequest | pb.ScoreBatchRequest

_OPTIONS = frozenset(field.name for field in fields(Options))
_EARLY_STOPPING: dict[int, EarlyStopping] = {
    pb.EARLY_STOPPING_FALSE: False,
    pb.EARLY_STOPPING_TRUE: True,
    pb.EARLY_STOPPING_NEVER: "never",
}
_LONGEST_BAD_WORD = 256
_ITEM_BYTES = {pb.DATA_TYPE_UNSPECIFIED: 4, pb.DATA_TYPE_FLOAT32: 4, pb.DATA_TYPE_FLOAT16: 2}


class Target(NamedTuple):
    text: str
    spans: list[Span | None]


class ParsedRequest(NamedTuple):
    """A task for the engine, and what else the reply needs."""

    task: Task
    source: Source
    logprobs: bool
    generates: bool  # or else it only scores
    skip_special_tokens: bool = True
    target: Target | None = None  # to align with, where the caller gave a text


# From a message that has a source, and for scoring a target, to its request.
Parser: TypeAlias = Callable[[Any], ParsedRequest]


def generate_parser(served: ServedModel, request: GenerateRequest) -> Parser:
    """Checks the options now and once, since a batch has the same for all its sources."""
    parse = source_parser(served, request)
    return lambda item: parse(_source(served, item, request.input))


def source_parser(
    served: ServedModel, request: GenerateRequest | pb.GenerateDocumentRequest
) -> Callable[[Source], ParsedRequest]:
    """As `generate_parser`, for sources that are tokenized already."""
    use_own_codes(served, request.input)
    decoding, output = _decoding(served, request), request.output
    maps = _maps(served, output.attention) if output.HasField("attention") else None
    skips = skips_special_tokens(output)
    sampling = None if request.decoding.HasField("seed") else decoding.sampling

    def parse(source: Source) -> ParsedRequest:
        own = decoding
        if sampling:  # Without a seed, each source gets its own draws.
            own = decoding._replace(sampling=sampling._replace(seed=secrets.randbits(64)))
        task = _task(served, source, own, maps, output.align)
        return ParsedRequest(task, source, output.logprobs, True, skips)

    return parse


def _decoding(
    served: ServedModel, request: GenerateRequest | pb.GenerateDocumentRequest
) -> Decoding:
    options, start = _options(request.decoding), None
    match served.tokenizer.target_language_token(request.input.target_language):
        case ("start", token):
            start = token
        case ("first", token):
            if options.forced_bos_token_id not in (None, token):
                raise invalid_option(
                    f"forced_bos_token_id is {options.forced_bos_token_id},"
                    f" but target_language makes it {token}"
                )
            options = replace(options, forced_bos_token_id=token)
    prefix = _target_prefix(served, request.decoding)
    decoding = resolve_options(options, served.info.defaults, served.limits, prefix, start)
    if runs := _bad_word_runs(served, request.decoding.bad_words):
        rules = decoding.rules._replace(bad_words=(*decoding.rules.bad_words, *runs))
        return decoding._replace(rules=rules)
    return decoding


def _bad_word_runs(served: ServedModel, words: Sequence[str]) -> list[tuple[int, ...]]:
    """A word that the vocabulary cannot write needs no ban."""
    check_bad_word_count(len(words), "words", "bad_words")
    runs: list[tuple[int, ...]] = []
    ids = 0
    for index, word in enumerate(words):
        if not word.strip() or len(word) > _LONGEST_BAD_WORD:
            raise invalid_option(
                f"bad_words[{index}] is blank, or has over {_LONGEST_BAD_WORD} characters"
            )
        own = list(map(tuple, served.tokenizer.word_runs(word)))
        check_bad_word_count(ids := ids + sum(map(len, own)), "tokens or more", "bad_words")
        runs += own
    return runs


def score_parser(served: ServedModel, request: ScoreRequest) -> Parser:
    read_source, parse = target_parser(served, request)
    return lambda item: parse(read_source(item), item)


def target_parser(
    served: ServedModel, request: ScoreRequest | pb.RankRequest
) -> tuple[Callable[[Any], Source], Callable[[Source, Any], ParsedRequest]]:
    """As `score_parser` in two steps, so that one source can have many targets."""
    tokenizer, limits, output = served.tokenizer, served.limits, request.output
    use_own_codes(served, request.input)
    language, skips = request.input.target_language, skips_special_tokens(output)
    role = tokenizer.target_language_token(language)
    maps = _maps(served, output.attention) if output.HasField("attention") else None

    def parse(source: Source, item: pb.Pair | pb.Candidate) -> ParsedRequest:
        written = None
        start = role[1] if role and role[0] == "start" else None
        match item.WhichOneof("target"):
            case "target_text":
                text = item.target_text
                target = tokenizer.encode_target(
                    text, target_language=language, limit=limits.max_new_tokens
                )
                if served.info.architecture.rotates_labels:
                    start = target[-1]
                if output.align:
                    written = Target(text, tokenizer.target_spans(text, target_language=language))
            case "target_token_ids":
                target = _target_ids(served, "target_token_ids", item.target_token_ids.ids)
            case _:
                raise InputError("EMPTY_INPUT", "give target_text or target_token_ids")
        check_ids("the target", target, limits.vocab_size)
        task = _task(served, source, given(served.info.defaults, target, start), maps, output.align)
        return ParsedRequest(task, source, True, False, skips, written)

    return lambda item: _source(served, item, request.input), parse


def skips_special_tokens(options: pb.OutputOptions | pb.DetokenizeRequest) -> bool:
    return options.skip_special_tokens or not options.HasField("skip_special_tokens")


def parse_text(served: ServedModel, text: str, how: pb.InputOptions, limit: int | None) -> Source:
    return served.tokenizer.encode_source(
        text,
        prefix=how.prefix,
        source_language=how.source_language,
        target_language=how.target_language,
        limit=limit,
        truncate=how.truncate,
    )


def _source(served: ServedModel, request: Any, how: pb.InputOptions) -> Source:
    limit, vocab_size = served.max_source_tokens, served.limits.vocab_size
    match request.WhichOneof("source"):
        case "text":
            source = parse_text(served, request.text, how, limit)
            # Given nothing, a model invents something. Invisible characters count as nothing.
            if not request.text.strip() or not any(source.spans):
                raise InputError("EMPTY_INPUT", "text is empty or blank")
            check_ids("the tokenized text", source.ids, vocab_size)
            return source
        case "token_ids":
            is_told = how.target_language and served.tokenizer.has_tasks
            for name in ("prefix", "source_language", *["target_language"] * bool(is_told)):
                if getattr(how, name):
                    raise invalid_option(
                        f"{name} needs a text: token_ids are used exactly as given"
                    )
            ids = list(request.token_ids.ids)
            source = served.tokenizer.source_from_ids(ids, limit=limit, truncate=how.truncate)
            check_ids("token_ids", ids, vocab_size)
            return source
    raise InputError("EMPTY_INPUT", "give text or token_ids")


def _options(message: pb.DecodingOptions) -> Options:
    values: dict[str, Any] = {
        field.name: value for field, value in message.ListFields() if field.name in _OPTIONS
    }
    if mode := message.early_stopping:
        if mode not in _EARLY_STOPPING:
            raise invalid_option(f"early_stopping is {mode}, which is not a value of EarlyStopping")
        values["early_stopping"] = _EARLY_STOPPING[mode]
    if "bad_words_ids" in values:
        check_bad_word_count(len(message.bad_words_ids.sequences), "lists")
        check_bad_word_count(sum(len(word.ids) for word in message.bad_words_ids.sequences), "ids")
        values["bad_words_ids"] = [tuple(word.ids) for word in message.bad_words_ids.sequences]
    return Options(**values)


def _target_prefix(served: ServedModel, message: pb.DecodingOptions) -> Sequence[int]:
    ids: Sequence[int] = message.target_prefix_ids.ids
    if text := message.target_prefix:
        ids = served.tokenizer.encode_target_prefix(text, limit=served.limits.max_new_tokens)
    return _target_ids(served, "target_prefix", ids) if ids else ()


def _target_ids(served: ServedModel, field: str, ids: Sequence[int]) -> list[int]:
    if len(ids) > (limit := served.limits.max_new_tokens):
        raise InputError(
            "TARGET_TOO_LONG", f"{field} has {len(ids)} tokens, and the limit is {limit}"
        )
    check_ids(field, ids, served.limits.vocab_size)
    return list(ids)


def _task(
    served: ServedModel, source: Source, decoding: Decoding, maps: MapRequest | None, align: bool
) -> Task:
    """Refuses what cannot fit the cache or the limit on maps, even with the shortest output."""
    rules = decoding.rules
    shortest = min(max(len(decoding.prompt), rules.min_length), rules.max_length - 1)
    others = decoding.results - 1 if decoding.sampling else 0  # they share only the prompt
    needed = len(source.ids) + shortest + others * (shortest + 1 - len(decoding.prompt))
    if needed > served.info.cache_slots:
        raise outgrew_cache(served.info.cache_slots, needed)
    if maps:
        maps.check_size(len(source.ids), [shortest] * decoding.results)
    if align and not source.text:
        raise invalid_option(
            "align needs a text, since its links are places in one; give no ids."
            " So do check, cite, repair and glossary, which read the links"
        )
    return Task(source.ids, decoding, maps, served.calibration if align else None)


def _maps(served: ServedModel, spec: pb.AttentionSpec) -> MapRequest:
    if not (spec.encoder or spec.decoder or spec.cross):
        raise InputError(
            "INVALID_ATTENTION", "attention asks for none of encoder, decoder and cross"
        )
    if spec.dtype not in _ITEM_BYTES:
        raise InputError(
            "INVALID_ATTENTION", f"attention.dtype is {spec.dtype}, but must be float32 or float16"
        )

    def view(side: Side) -> HeadSelection:
        stack = served.info.architecture.stack(side)
        layers = spec.layers.values if spec.HasField("layers") else None
        heads = spec.heads.values if spec.HasField("heads") else None
        return HeadSelection(
            stack,
            choose_indices("layers", layers, stack.layers, side),
            choose_indices("heads", heads, stack.heads, side),
            spec.mean_layers,
            spec.mean_heads,
        )

    return MapRequest(
        encoder=view("encoder") if spec.encoder else None,
        decoder=view("decoder") if spec.decoder else None,
        cross=view("decoder") if spec.cross else None,
        item_bytes=_ITEM_BYTES[spec.dtype],
        max_bytes=served.max_attention_bytes,
    )
