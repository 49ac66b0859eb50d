"""The search, for one request and with no cache: the slow twin that the arrays are held to."""

import math
from typing import NamedTuple

import numpy as np

from heedful_model.backends.batch import Query, Scoring


class Hypothesis(NamedTuple):
    tokens: tuple
    logprobs: tuple = ()
    score: float = 0.0


def search(task, end_tokens, choose):
    """The results, best first. `choose(tokens, query)` gives (token, score, logprob) candidates."""
    decoding, prompt = task.decoding, task.decoding.prompt
    given = [choose(prompt[:n], Query(0, forced=prompt[n]))[0][2] for n in range(1, len(prompt))]
    start = Hypothesis(prompt, tuple(given), math.fsum(given))
    if decoding.is_given:
        return [start]
    run = _beams if decoding.beams > 1 else _alone
    finished = run(decoding, end_tokens, choose, start)
    return sorted(finished, key=lambda one: -one.score)[: decoding.results]


def _alone(decoding, end_tokens, choose, start):
    live, finished, sampling = [start] * decoding.results, [], decoding.sampling
    random = np.random.default_rng(sampling.seed if sampling else 0)
    while live:
        parents, live = live, []
        for tokens, logprobs, _ in parents:
            query = _query(decoding.rules, end_tokens, tokens)
            if sampling:
                draw = {"temperature": sampling.temperature, "top_p": sampling.top_p}
                query = query._replace(k=sampling.top_k, uniform=random.random(), **draw)
            token, score, logprob = choose(tokens, query)[0]
            if score == -math.inf:
                return []
            child = Hypothesis(
                (*tokens, token), (*logprobs, logprob), math.fsum((*logprobs, logprob))
            )
            (finished if _ends(decoding, end_tokens, child) else live).append(child)
    return finished


def _beams(decoding, end_tokens, choose, start):
    width, rules = decoding.beams, decoding.rules
    considered = max(2, 1 + len(end_tokens)) * width
    scoring = Scoring.RENORMALIZED if rules.renormalize else Scoring.LOGPROBS

    def penalized(score, length):
        return score / math.pow(length - len(decoding.prompt), decoding.length_penalty)

    live, finished = [start._replace(score=0.0)], []
    while live:
        children = [
            Hypothesis(
                (*tokens, token), (*logprobs, logprob), float(np.float32(total) + np.float32(score))
            )
            for tokens, logprobs, total in live
            for token, score, logprob in choose(
                tokens, _query(rules, end_tokens, tokens)._replace(k=considered, scoring=scoring)
            )
            if score > -math.inf
        ]
        live = []
        for rank, child in enumerate(sorted(children, key=lambda one: -one.score)[:considered]):
            if not _ends(decoding, end_tokens, child):
                live = [*live, child][:width]
            elif rank < width:
                finished.append(child._replace(score=penalized(child.score, len(child.tokens))))
        finished = sorted(finished, key=lambda one: -one.score)[:width]
        if live and len(finished) == width:
            at_best = decoding.early_stopping == "never" and decoding.length_penalty > 0
            hope = penalized(live[0].score, rules.max_length if at_best else len(live[0].tokens))
            if decoding.early_stopping is True or hope <= finished[-1].score:
                break
    return finished


def _ends(decoding, end_tokens, hypothesis):
    return (
        hypothesis.tokens[-1] in end_tokens or len(hypothesis.tokens) == decoding.rules.max_length
    )


def _query(rules, end_tokens, tokens):
    length, n = len(tokens), rules.no_repeat_ngram_size
    if length == rules.max_length - 1 and rules.forced_last is not None:
        return Query(0, forced=rules.forced_last)
    if length == 1 and rules.forced_first is not None:
        return Query(0, forced=rules.forced_first)
    ngrams = [tokens[start : start + n] for start in range(length - n + 1)] if n else []
    banned = [
        word[-1]
        for word in (*rules.bad_words, *ngrams)
        if len(word) - 1 <= length and tokens[length - len(word) + 1 :] == word[:-1]
    ]
    banned += end_tokens if length < rules.min_length else []
    repeated = tokens if rules.repetition_penalty != 1 else ()
    return Query(0, banned=banned, repeated=repeated, penalty=rules.repetition_penalty)
