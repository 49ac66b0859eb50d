"""Selecting, averaging, labelling and limiting attention maps."""

import numpy as np
import pytest

from heedful import AttentionSpec
from heedful_model.errors import InputError
from tests.local import Local
from tests.oracle import KINDS
from tests.tiny import ENGLISH

STEPS = "heedful_step_duration_seconds_count"
OPTIONS = {"max_new_tokens": 7, "min_new_tokens": 7, "num_beams": 2, "target_prefix": [8, 9]}


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("mean_layers", [False, True])
@pytest.mark.parametrize("mean_heads", [False, True])
def test_a_choice_of_heads_is_that_part_of_the_whole(
    precision, mean_layers, mean_heads, tiny, local
):
    model, layers, heads = local(tiny("bart"), precision), [-1, 0], [2, -1, 0]
    spec = AttentionSpec(
        encoder=True,
        decoder=True,
        layers=layers,
        heads=heads,
        mean_layers=mean_layers,
        mean_heads=mean_heads,
    )
    part, whole, none = (
        request.result().attention
        for request in [
            model.submit(ENGLISH[1], attention=x, **OPTIONS) for x in (spec, "all", None)
        ]
    )
    assert none is None
    axes = tuple(np.flatnonzero([mean_layers, mean_heads]))
    for kind in KINDS:
        expected = getattr(whole, kind)[layers][:, heads].mean(axis=axes, keepdims=True)
        np.testing.assert_allclose(getattr(part, kind), expected, atol=1e-5)
        np.testing.assert_allclose(getattr(part, kind).sum(axis=-1), 1, atol=1e-5)
    assert (list(part.encoder_axes.layers), list(part.cross_axes.layers)) == ([1, 0], [2, 0])
    assert list(part.cross_axes.heads) == [2, 3, 0]


def test_axes_are_labelled_with_their_tokens(tiny, local):
    result = local(tiny("t5"), "int8").run(ENGLISH[1], attention="all", **OPTIONS)
    maps, source, output = result.attention, result.source_tokens, result.tokens
    assert (maps.encoder_axes.queries, maps.encoder_axes.keys) == (source, source)
    assert (maps.cross_axes.queries, maps.cross_axes.keys) == (output, source)
    assert (maps.decoder_axes.queries, maps.decoder_axes.keys) == (output, ["<pad>", *output[:-1]])
    assert not np.triu(maps.decoder, 1).any()


def test_float16_rounds_the_same_maps(tiny, local):
    half, full = (
        local(tiny("t5"), "int8").run(ENGLISH[1], attention=AttentionSpec(dtype=dtype)).attention
        for dtype in ("float16", "float32")
    )
    np.testing.assert_array_equal(half.cross, full.cross.astype(np.float16))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (AttentionSpec(cross=False), "none of encoder, decoder and cross"),
        (AttentionSpec(layers=[2], encoder=True), "has 2, but the encoder's 2 layers"),
        (AttentionSpec(heads=[-5]), "has -5, but the decoder's 4 heads run from -4 to 3"),
        (AttentionSpec(heads=[]), "attention.heads is empty"),
        (AttentionSpec(layers=[2, -1]), "number 2 twice"),
    ],
)
def test_a_bad_choice_is_named(spec, message, tiny, local):
    with pytest.raises(InputError, match=message):
        local(tiny("bart")).submit("Hello.", attention=spec)


def test_maps_are_held_to_their_real_size(tiny):
    model = Local(tiny("t5"), "int8", max_attention_mib=1)
    source = [9] * 511 + [1]  # with 8 heads in all, 64 rows of cross-attention fill the limit
    with pytest.raises(InputError, match=r"the limit is 1 MiB; ask for fewer"):
        model.submit(source, attention="all")

    def run(length, **options):
        """The length is hidden from the checks that come before any compute."""
        bans = [[1], *([token, 1] for token in range(model.served.limits.vocab_size))]
        return model.run(source, max_new_tokens=length, bad_words_ids=bans, **options)

    assert run(64, attention="cross").attention.cross.nbytes == 2**20
    assert run(128, attention=AttentionSpec(dtype="float16")).attention.cross.nbytes == 2**20
    for options in ({}, {"num_beams": 2}):
        with pytest.raises(InputError, match="the limit is 1 MiB"):
            run(65, attention="cross", **options)
    with pytest.raises(InputError, match="the limit is 1 MiB"):
        run(33, attention="cross", num_beams=2, num_return_sequences=2)
    assert not model.used_slots


def test_samples_are_refused_as_soon_as_their_maps_together_pass_the_limit(tiny):
    model = Local(tiny("t5"), "int8", max_attention_mib=1)
    bans = [[token, 1] for token in range(model.served.limits.vocab_size)]
    request = model.submit(
        [9] * 511 + [1],
        attention="cross",
        do_sample=True,
        num_return_sequences=16,
        bad_words_ids=bans,
    )
    with pytest.raises(InputError, match="the limit is 1 MiB"):
        request.result()
    assert model.metrics.registry.get_sample_value(STEPS, {"model": "local"}) == 64 // 16
