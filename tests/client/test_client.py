import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import heedful
from heedful import AttentionSpec, Client
from tests.client.support import (
    DE,
    ENDLESS,
    GERMAN,
    GERMAN_IDS,
    SENTENCES,
    STUDENT,
    STUDENT_IDS,
    tokens_generated_once_idle,
)


def test_text_gives_a_whole_result(client):
    result = client.generate(STUDENT, prefix=DE)
    assert (result.text, result.token_ids, result.finish_reason) == (GERMAN, GERMAN_IDS, "eos")
    assert result.tokens == ["▁Ich", "▁bin", "▁Student", ".", "</s>"]
    assert result.source_token_ids == STUDENT_IDS
    assert (result.attention, result.logprobs, result.score) == (None, None, None)
    assert (result.truncated, result.unknown_spans) == (False, [])
    assert result.model == "google-t5/t5-small"
    assert result.request_id
    assert result.timings.total_seconds > 0
    assert pickle.loads(pickle.dumps(result)) == result


def test_spans_point_into_the_text_as_given(client):
    text = "Hello {guest}, the sign says 출구."
    result = client.generate(text, prefix=DE)
    assert result.source_spans[:6] == [None] * 5 + [(0, 5)]
    assert result.source_spans[-1] is None
    assert [text[start:end] for start, end in result.unknown_spans] == ["{", "}", "출구"]


def test_ids_may_be_any_sequence_of_integers(client):
    import torch

    array, tensor = np.array(STUDENT_IDS, np.uint16), torch.tensor(STUDENT_IDS)
    for ids in (STUDENT_IDS, tuple(STUDENT_IDS), array, list(array), tensor, list(tensor)):
        assert client.generate(ids).token_ids == GERMAN_IDS


def test_target_prefix_is_text_or_ids(client):
    by_text = client.generate(DE + STUDENT, target_prefix="Ich war")
    by_ids = client.generate(DE + STUDENT, target_prefix=by_text.token_ids[:2])
    assert by_text.text.startswith("Ich war ")
    assert by_ids.token_ids == by_text.token_ids


def test_a_result_is_its_best_hypothesis_and_each_has_its_own_maps(client):
    options = {"num_beams": 3, "num_return_sequences": 3, "attention": "all"}
    result = client.generate(DE + SENTENCES[1], **options)
    best = result.hypotheses[0]
    assert (result.text, result.score, result.attention) == (best.text, best.score, best.attention)
    assert len({tuple(output.token_ids) for output in result.hypotheses}) == 3
    for output in result.hypotheses:
        assert output.attention.cross_axes.queries == output.tokens
        assert output.attention.encoder is result.attention.encoder


def test_score_agrees_with_generate(client):
    generated = client.generate(DE + STUDENT, logprobs=True)
    for target in (GERMAN, GERMAN_IDS):
        scored = client.score(STUDENT, target, prefix=DE)
        assert scored.token_ids == GERMAN_IDS
        assert scored.logprobs == pytest.approx(generated.logprobs, abs=0.05)
        assert scored.score == pytest.approx(sum(scored.logprobs), abs=1e-4)


def test_maps_are_writable_arrays_with_labels(client):
    result = client.generate(DE + STUDENT, attention="cross")
    maps = result.attention
    assert type(maps.cross) is np.ndarray
    assert (maps.cross.shape, maps.cross.dtype) == ((6, 8, 5, 12), np.float32)
    assert maps.cross.flags.writeable
    np.testing.assert_allclose(maps.cross.sum(-1), 1, atol=1e-4)
    assert maps.cross_axes == heedful.Axes(
        list(range(6)), list(range(8)), result.tokens, result.source_tokens
    )
    assert (maps.encoder, maps.encoder_axes, maps.decoder, maps.decoder_axes) == (None,) * 4
    assert repr(maps) == "Attention(cross=float32[6, 8, 5, 12])"


def test_a_spec_selects_averages_and_narrows(client):
    whole = client.generate(DE + STUDENT, attention="all").attention
    spec = AttentionSpec(
        decoder=True, cross=False, layers=[-1, 0], heads=[2, 5], mean_heads=True, dtype="float16"
    )
    part = client.generate(DE + STUDENT, attention=spec).attention
    assert (part.cross, part.decoder.dtype) == (None, np.float16)
    assert (part.decoder_axes.layers, part.decoder_axes.heads) == ([5, 0], [2, 5])
    expected = whole.decoder[[5, 0]][:, [2, 5]].mean(1, keepdims=True)
    np.testing.assert_allclose(part.decoder, expected, atol=1e-3)


def test_maps_past_4_mib_arrive_the_same_whole_or_in_chunks(client):
    source = STUDENT_IDS[:-1] * 18 + [1]
    options = {"attention": "all", "max_new_tokens": 6, "num_beams": 2, "num_return_sequences": 2}
    whole = client.generate(source, **options)
    stream = client.stream(source, **options)
    assert "".join(piece.text for piece in stream) == whole.text
    assert whole.attention.encoder.nbytes > 4 * 2**20
    for ours, theirs in zip(stream.result.hypotheses, whole.hypotheses, strict=True):
        for kind in ("encoder", "decoder", "cross"):
            weights = getattr(ours.attention, kind)
            assert weights.flags.writeable
            np.testing.assert_allclose(weights, getattr(theirs.attention, kind), atol=1e-5)


@pytest.mark.parametrize("num_beams", [1, 4])
def test_pieces_join_to_the_unary_output(client, num_beams):
    whole = client.generate(DE + SENTENCES[1], num_beams=num_beams)
    stream = client.stream(DE + SENTENCES[1], num_beams=num_beams)
    with pytest.raises(RuntimeError, match="iterate to its end"):
        _ = stream.result
    pieces = list(stream)
    assert "".join(piece.text for piece in pieces) == whole.text
    assert [i for piece in pieces for i in piece.token_ids] == whole.token_ids
    stream.cancel()
    assert stream.result.text == whole.text


def test_cancelling_a_stream_ends_it_and_stops_the_work(client, server):
    before = tokens_generated_once_idle(server)
    with client.stream(DE + STUDENT, **ENDLESS) as stream:
        next(stream)
    assert list(stream) == []
    with pytest.raises(heedful.CancelledError):
        _ = stream.result
    assert tokens_generated_once_idle(server) - before < ENDLESS["min_new_tokens"]


def test_a_failed_stream_has_its_error_for_a_result(client):
    stream = client.stream([40000, 1])
    with pytest.raises(heedful.InvalidArgumentError, match="40000"):
        next(stream)
    with pytest.raises(heedful.InvalidArgumentError, match="40000"):
        _ = stream.result


def test_a_document_has_each_sentence_in_its_place(client):
    text = f"The sign says 출구.\n\n{STUDENT}"
    document = client.generate_document(text, prefix=DE, align=True)
    first, last = document.sentences
    assert document.text == f"{first.text}\n\n{GERMAN}"
    assert text[slice(*last.source_span)] == STUDENT
    assert document.text[slice(*last.target_span)] == GERMAN
    assert document.alignment == first.alignment + last.alignment != []
    assert [text[start:end] for start, end in document.unknown_spans] == ["출구"]


def test_tokenize_and_detokenize(client):
    assert client.tokenize(STUDENT, prefix=DE) == STUDENT_IDS
    assert client.detokenize(np.array(GERMAN_IDS)) == GERMAN


def test_models_are_plain_data(client):
    (model,) = client.models()
    assert (model.name, model.family, model.d_model) == ("google-t5/t5-small", "t5", 512)
    assert (model.limits.max_source_tokens, model.limits.max_beams) == (4096, 16)
    assert type(model.languages) is list


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(4) as pool:
        assert {r.text for r in pool.map(client.generate, [DE + STUDENT] * 8)} == {GERMAN}


def test_a_servers_error_has_its_code_reason_and_request_id(client):
    with pytest.raises(heedful.NotFoundError, match="google-t5/t5-small") as caught:
        client.generate(STUDENT, model="absent")
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.code is grpc.StatusCode.NOT_FOUND
    assert error.reason
    assert error.request_id


def test_a_calls_timeout_overrides_the_clients(server):
    with Client(server.target, timeout=1e-3) as hasty:
        with pytest.raises(heedful.DeadlineExceededError):
            hasty.generate(DE + STUDENT, **ENDLESS)
        assert hasty.generate(DE + STUDENT, timeout=math.inf).text == GERMAN


def test_with_no_server_the_error_says_how_to_start_one(nowhere):
    with Client(nowhere, timeout=None) as client:
        for call in (client.models, lambda: next(client.stream(STUDENT))):
            with pytest.raises(heedful.UnavailableError, match=f"{nowhere}.*`heedful-server`"):
                call()


def test_the_sdk_and_the_command_import_nothing_heavy():
    program = "import sys, heedful.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "heedful.client" in modules
    assert not {"torch", "tokenizers", "heedful_model", "heedful_server"} & set(modules)


def test_the_messages_and_the_shared_modules_load_without_grpc():
    names = "v1.inference_pb2", "_shared.atomic", "_shared.calibration", "_shared.encoding"
    program = f"import sys, {', '.join(f'heedful.{name}' for name in names)}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"grpc", "numpy"} & set(modules)
