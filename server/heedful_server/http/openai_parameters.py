"""From the parameters of OpenAI's completions to our options."""

from typing import Any, NamedTuple

from heedful.v1 import inference_pb2 as pb
from heedful_model.errors import InputError
from heedful_server.frontend.request import Request, Tokens, check_item_count
from heedful_server.http.errors import malformed
from heedful_server.http.reading import (
    field_value,
    json_object,
    of_type,
    text_of,
    unknown_field,
    whole_number,
)
from heedful_server.wire.requests import request_of

OUR_NAMES = {"max_tokens": "max_new_tokens", "n": "num_return_sequences"}
_REQUEST = pb.GenerateBatchRequest.DESCRIPTOR.fields_by_name
# Our own options may be given too, as plain parameters. By name: its group, if any, and its field.
_OPTIONS = {
    **{name: ("", _REQUEST[name]) for name in ("model", "priority")},
    **{field.name: ("input", field) for field in pb.InputOptions.DESCRIPTOR.fields},
    **{field.name: ("decoding", field) for field in pb.DecodingOptions.DESCRIPTOR.fields},
}
_OPTIONS |= {theirs: _OPTIONS[ours] for theirs, ours in OUR_NAMES.items()}
# What we cannot honour, and the values that ask for nothing.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "best_of": (1,),
    "echo": (False,),
    "frequency_penalty": (0,),
    "logit_bias": ({},),
    "presence_penalty": (0,),
    "suffix": ("",),
}
_OTHERS = "prompt", "logprobs", "stop", "stream", "stream_options", "user"
PARAMETERS = (*_OTHERS, *_NEUTRAL, *_OPTIONS)
_MAX_STOPS, _MAX_CHOICES = 16, 128


class Parameters(NamedTuple):
    request: Request
    choices: int  # for each prompt
    logprobs: int | None
    stops: list[str]
    stream: bool
    stream_usage: bool


def read_parameters(body: bytes) -> Parameters:
    given = {name: value for name, value in json_object(body).items() if value is not None}
    for name, value in given.items():
        if name not in PARAMETERS:
            raise unknown_field(name, PARAMETERS)
        is_n = name == "best_of" and value == given.get("n")
        if name in _NEUTRAL and value not in _NEUTRAL[name] and not is_n:
            raise _unsupported(name, "leave it out")
    if "seed" in given:
        given["seed"] = whole_number(given["seed"], range(-(2**63), 2**64), "seed") % 2**64

    options = _options(given)
    choices = _set_sampling(options.decoding)
    logprobs = _logprobs(given.get("logprobs"), options)
    stream = of_type(bool, "true or false", given.get("stream", False), "stream")
    more = of_type(dict, "an object", given.get("stream_options", {}), "stream_options")
    for name, value in more.items():
        if name != "include_usage" and value:
            raise _unsupported("stream_options", "only include_usage is")
    sources, stops = _sources(given.get("prompt")), _stops(given.get("stop", []))
    usage = bool(more.get("include_usage"))
    request = request_of(options, len(body))._replace(sources=sources, list_name="prompt")
    return Parameters(request, choices, logprobs, stops, stream, usage)


def _options(given: dict[str, Any]) -> pb.GenerateBatchRequest:
    fields: dict[str, Any] = {}
    for name in given.keys() & _OPTIONS.keys():
        group, field = _OPTIONS[name]
        place = fields.setdefault(group, {}) if group else fields
        if field.name in place:
            raise malformed(f"{name} is given twice, under its two names")
        place[field.name] = field_value(field, given[name], name)
    return pb.GenerateBatchRequest(**fields)


def _set_sampling(decoding: pb.DecodingOptions) -> int:
    """Returns how many choices to give. With no word of sampling, the checkpoint decides."""
    count = decoding.num_return_sequences if decoding.HasField("num_return_sequences") else 1
    whole_number(count, range(1, _MAX_CHOICES + 1), "n")
    has_beams, has_temperature = decoding.num_beams > 1, decoding.HasField("temperature")
    if has_temperature and decoding.temperature == 0:
        decoding.do_sample = False
        for name in ("temperature", "top_p", "top_k"):
            decoding.ClearField(name)
    elif not decoding.HasField("do_sample"):
        narrows = (decoding.HasField("top_p") and decoding.top_p != 1) or decoding.top_k
        if has_temperature or narrows or (count > 1 and not has_beams):
            decoding.do_sample = True
            decoding.top_k = decoding.top_k  # Left out, it would be Transformers' 50.
    # With nothing drawn and no beams, all choices are the same one.
    decoding.num_return_sequences = count if decoding.do_sample or has_beams else 1
    return count


def _logprobs(value: Any, options: pb.GenerateBatchRequest) -> int | None:
    """We know the chosen token's alone, which is the likeliest only if nothing is drawn."""
    if value is None or value is False:
        return None
    count = 0 if value is True else whole_number(value, range(21), "logprobs")
    if count > (not options.decoding.do_sample):
        raise _unsupported("logprobs", "it may be 0, or without sampling 1")
    options.output.logprobs = True
    return count


def _sources(prompt: Any) -> list[Tokens]:
    if prompt in (None, []):
        raise InputError("EMPTY_INPUT", "prompt is missing")
    if not isinstance(prompt, list) or isinstance(prompt[0], int):
        return [_source(prompt, "prompt")]
    check_item_count("prompt", len(prompt))
    return [_source(one, f"prompt[{index}]") for index, one in enumerate(prompt)]


def _source(value: Any, path: str) -> Tokens:
    [ids] = pb.TokenIds.DESCRIPTOR.fields
    return field_value(ids, value, path) if isinstance(value, list) else text_of(value, path)


def _stops(value: Any) -> list[str]:
    stops = value if isinstance(value, list) else [value]
    if len(stops) > _MAX_STOPS or not all(isinstance(stop, str) for stop in stops):
        raise malformed(f"stop must be a string, or a list of up to {_MAX_STOPS}")
    return [stop for stop in stops if stop]


def _unsupported(name: str, advice: str) -> InputError:
    return InputError("UNSUPPORTED_PARAMETER", f"{name} is not supported as given; {advice}")
