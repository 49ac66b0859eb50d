from contextvars import ContextVar

import grpc
import pytest

import heedful
from benchmarks.harness.server import eventually
from heedful import Client
from tests.client.support import (
    DE,
    ENDLESS,
    GERMAN,
    SENTENCES,
    STUDENT,
    is_busy,
    tokens_generated_once_idle,
)


def test_results_keep_the_order_of_their_sources(client):
    sources = SENTENCES * 3
    alone = {source: client.generate(DE + source).text for source in SENTENCES}
    results = client.generate_many(sources, prefix=DE, concurrency=5)
    assert [result.text for result in results] == [alone[source] for source in sources]


def test_score_many_takes_pairs(client):
    pairs = [(STUDENT, GERMAN), [STUDENT, "Gute Nacht."], "ab", (STUDENT,)]
    right, wrong, *errors = client.score_many(pairs, prefix=DE, return_errors=True)
    assert right.score > wrong.score
    assert all("(source, target)" in str(error) for error in errors)


def test_an_error_takes_its_place_or_is_raised_there(client):
    sources = [DE + STUDENT, [40000, 1], None, "\ud800", DE + STUDENT]
    kinds = [type(outcome) for outcome in client.generate_many(sources, return_errors=True)]
    assert kinds == [heedful.Result, *[heedful.InvalidArgumentError] * 3, heedful.Result]

    results = client.generate_many(sources)
    assert next(results).text == GERMAN
    with pytest.raises(heedful.InvalidArgumentError, match="40000"):
        next(results)


def test_an_input_that_breaks_loses_no_earlier_result(client):
    def sources():
        yield DE + STUDENT
        raise OSError("the disk went away")

    results = client.generate_many(sources(), return_errors=True)
    assert next(results).text == GERMAN
    with pytest.raises(OSError, match="the disk went away"):
        next(results)


def test_closing_cancels_outstanding_calls(client, server):
    def sources():
        yield DE + STUDENT
        assert eventually(lambda: is_busy(server))
        raise KeyboardInterrupt

    before = tokens_generated_once_idle(server)
    with pytest.raises(KeyboardInterrupt):
        next(client.generate_many(sources(), **ENDLESS))
    assert tokens_generated_once_idle(server) - before < ENDLESS["min_new_tokens"]


def test_progress_goes_to_standard_error(client, capsys):
    for result in client.generate_many([DE + STUDENT] * 2, progress=True):
        print(result.text)
    out, err = capsys.readouterr()
    assert out == f"{GERMAN}\n" * 2
    assert "2/2" in err


def test_mistakes_are_reported_before_iteration(client):
    with pytest.raises(TypeError, match="one string"):
        client.generate_many(STUDENT)
    with pytest.raises(TypeError, match="num_beams"):
        client.generate_many([], num_beam=2)
    with pytest.raises(heedful.InvalidArgumentError, match="concurrency is 0"):
        client.generate_many([], concurrency=0)


def test_batches_are_sent_in_the_callers_context_where_tracing_finds_its_span(server, monkeypatch):
    span, seen, plain = ContextVar("span", default=None), [], grpc.insecure_channel

    class Watcher(grpc.UnaryUnaryClientInterceptor, grpc.UnaryStreamClientInterceptor):
        def intercept_unary_unary(self, send, details, request):
            seen.append(span.get())
            return send(details, request)

        intercept_unary_stream = intercept_unary_unary

    def watched(*args, **keywords):
        return grpc.intercept_channel(plain(*args, **keywords), Watcher())

    monkeypatch.setattr(grpc, "insecure_channel", watched)
    span.set("ours")
    with Client(server.target) as client:
        list(client.generate_many(["Yes."] * 5, max_new_tokens=1, concurrency=2))
    assert set(seen) == {"ours"}
