"""From the engine's outcome to a result: text, links and whole maps."""

from collections.abc import Sequence

import numpy as np

from heedful_model.alignment.links import find_links
from heedful_model.alignment.words import Words, find_words
from heedful_model.backends.batch import Planes
from heedful_model.constraints.matcher import Matcher
from heedful_model.decoding.maps import HeadSelection
from heedful_model.decoding.task import Outcome, Output
from heedful_model.tokenizer import Tokenizer
from heedful_server.frontend import steering
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.parser import Job
from heedful_server.frontend.results import Hypothesis, Map, Result, Timings


def result_of(
    served: ServedModel, job: Job, outcome: Outcome, timings: Timings, engine_id: int
) -> Result:
    source, maps, words = job.source, job.task.maps, None
    if job.task.align:  # An instruction in the text is linked to nothing.
        spans = [span if span and span[1] > source.start else None for span in source.spans]
        words = find_words(source.text, spans)
    encoder = _map(job, maps.encoder, outcome.encoder, source.ids, source.ids) if maps else None
    return Result(
        hypotheses=[
            _completed(served.tokenizer, job, *pair, words)
            for pair in _texts(served, job, outcome.outputs)
        ],
        source_token_ids=source.ids,
        source_spans=source.spans,
        unknown_spans=source.unknown_spans,
        truncated=source.truncated,
        encoder_attention=encoder,
        timings=timings,
        is_ranked=job.task.decoding.beams > 1 or bool(job.constraint and job.constraint.choices),
        engine_id=engine_id if job.task.returns_arrays else None,
        states=outcome.states,
    )


def _texts(
    served: ServedModel, job: Job, outputs: Sequence[Output]
) -> list[tuple[Output, Hypothesis]]:
    """The outputs to return, each with its text, and with spans if its ids cannot tell them."""
    if job.target:
        return [(x, Hypothesis(job.target.text, spans=job.target.spans)) for x in outputs]
    if not job.constraint:
        decode, skips = served.tokenizer.decode, job.skip_special_tokens
        return [(x, Hypothesis(decode(x.token_ids, skips))) for x in outputs]
    if not job.constraint.compiled:
        return steering.chosen(served, job, outputs)
    matcher = Matcher(job.constraint.compiled)
    return [(x, steering.matched(served, job, x, matcher)) for x in outputs]


def _completed(
    tokenizer: Tokenizer, job: Job, output: Output, hypothesis: Hypothesis, words: Words | None
) -> Hypothesis:
    ids, text, skips = output.token_ids, hypothesis.text, job.skip_special_tokens
    hypothesis = hypothesis._replace(
        token_ids=ids,
        finish_reason=output.finish_reason,
        logprobs=output.logprobs,
        score=output.score,
        alternatives=output.alternatives,
    )
    if words is not None and output.aligning is not None and (heads := job.task.align):
        spans = hypothesis.spans or tokenizer.output_spans(ids, text, skips)
        unknown = [index for index, token in enumerate(ids) if token == tokenizer.unknown_id]
        links = find_links(output.aligning, heads, words, find_words(text, spans, unknown))
        hypothesis = hypothesis._replace(spans=spans, links=links)
    if maps := job.task.maps:
        inputs = [job.task.decoding.prompt[0], *ids[:-1]]
        hypothesis = hypothesis._replace(
            decoder_attention=_map(job, maps.decoder, output.decoder, ids, inputs),
            cross_attention=_map(job, maps.cross, output.cross, ids, job.source.ids),
        )
    return hypothesis


def _map(
    job: Job,
    selection: HeadSelection | None,
    planes: Planes | None,
    queries: Sequence[int],
    keys: Sequence[int],
) -> Map | None:
    if not (selection and job.task.maps) or planes is None:
        return None
    weights = np.ascontiguousarray(planes, f"<f{job.task.maps.item_bytes}")
    weights = weights.reshape(*selection.shape, len(queries), len(keys))
    return Map(weights, selection.layers, selection.heads, queries, keys)
