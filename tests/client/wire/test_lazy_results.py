"""A result builds its fields when they are read, and nothing else tells it from a plain one."""

import copy
import dataclasses
import gc
import pickle
import weakref

import pytest

from heedful import Alternative, Hypothesis, Link, Result, Timings
from heedful._wire import replies
from heedful.v1 import inference_pb2 as pb

SPAN = {"start": 0, "end": 2}
MESSAGE = {
    "hypotheses": [
        {
            "text": "Ja",
            "token_ids": [7, 1],
            "tokens": ["▁Ja", "</s>"],
            "logprobs": [-0.5, -0.25],
            "score": -0.75,
            "alignment": {"links": [{"source": SPAN, "target": SPAN, "weight": 1}]},
            "spans": [SPAN, {}],
        },
        {"text": "Nein", "finish_reason": pb.FINISH_REASON_LENGTH},
    ],
    "source_token_ids": [2, 1],
    "source_tokens": ["<unk>", "</s>"],
    "source_spans": [SPAN, {}],
    "truncated": True,
    "unknown_spans": [SPAN],
    "model": "m",
    "revision": "r",
    "precision": "int8",
    "request_id": "id",
    "timings": {"queue_seconds": 1, "first_token_seconds": 2, "total_seconds": 3},
}
LINKS, SPANS = [Link((0, 2), (0, 2), 1.0)], [(0, 2), None]
BEST = Hypothesis("Ja", [7, 1], ["▁Ja", "</s>"], "eos", [-0.5, -0.25], -0.75, None, LINKS, SPANS)
PLAIN = Result(
    **vars(BEST),
    hypotheses=[BEST, Hypothesis("Nein", [], [], "length", None, None, None, None, None)],
    source_text="네요",
    source_spans=SPANS,
    unknown_spans=[(0, 2)],
    timings=Timings(1.0, 2.0, 3.0),
    **{name: MESSAGE[name] for name in ("source_token_ids", "source_tokens", "truncated")},
    **{name: MESSAGE[name] for name in ("model", "revision", "precision", "request_id")},
)


def lazy():
    return replies.batch_result("네요", pb.BatchItem(result=MESSAGE))


@pytest.mark.parametrize("read_first", ["timings", "text", "hypotheses"])
@pytest.mark.parametrize(
    "use",
    [
        lambda x: x,
        type,
        repr,
        dir,
        lambda x: list(vars(x).items()),
        lambda x: repr(dataclasses.asdict(x)),
        lambda x: dataclasses.replace(x, text="other"),
        lambda x: vars(copy.copy(x)),
        lambda x: vars(copy.deepcopy(x)),
        lambda x: vars(pickle.loads(pickle.dumps(x))),
        lambda x: b"inference_pb2" in pickle.dumps(x),
        lambda x: hasattr(x, "absent"),
    ],
)
def test_it_behaves_as_a_plain_dataclass(use, read_first):
    result = lazy()
    getattr(result, read_first)
    assert use(result) == use(PLAIN)


def test_it_is_frozen_and_a_field_is_built_once():
    result = lazy()
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.text = "other"
    assert result.token_ids is result.token_ids is vars(result)["token_ids"]


def test_alternatives_and_the_extracted_span_are_read():
    choice = {"token_id": 7, "token": "▁Ja", "logprob": -0.5}
    best = {"top_logprobs": [{"values": [choice]}], "extracted": {"start": 0, "end": 2}}
    result = replies.batch_result("Ja", pb.BatchItem(result={"hypotheses": [best, {}]}))
    first, second = result.hypotheses
    assert result.top_logprobs == first.top_logprobs == [[Alternative(7, "▁Ja", -0.5)]]
    assert result.extracted == first.extracted == (0, 2)
    assert (second.top_logprobs, second.extracted) == (None, None)


def test_a_hypothesis_pickled_before_it_had_those_fields_still_opens():
    old = object.__new__(Hypothesis)
    vars(old).update(
        {k: v for k, v in vars(BEST).items() if k not in ("top_logprobs", "extracted")}
    )
    assert pickle.loads(pickle.dumps(old)) == BEST


def test_the_maps_of_each_hypothesis_have_its_ids_and_log_probabilities():
    tensor = {"dtype": pb.DATA_TYPE_FLOAT32, "shape": [1, 1, 1, 1], "data": bytes(4)}
    message = MESSAGE | {"encoder_attention": {"weights": tensor}}
    first, second = replies.batch_result("네요", pb.BatchItem(result=message)).hypotheses
    assert (first.attention.token_ids, first.attention.logprobs) == ([7, 1], [-0.5, -0.25])
    assert (second.attention.token_ids, second.attention.logprobs) == ([], None)
    assert first.attention.source_token_ids == second.attention.source_token_ids == [2, 1]


def test_only_what_is_read_is_built(monkeypatch):
    monkeypatch.setattr(replies, "_token_spans", lambda _: pytest.fail("built the spans"))
    result = lazy()
    assert (result.text, result.hypotheses[1].text) == ("Ja", "Nein")


def test_it_is_freed_without_the_cycle_collector():
    result = lazy()
    assert result.hypotheses
    reference = weakref.ref(result)
    gc.disable()
    try:
        del result
        assert reference() is None
    finally:
        gc.enable()
