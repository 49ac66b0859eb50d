"""From a request's constraint to the way that each source meets it: by ranking, or by masks."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from heedful_model.constraints.grammar import Grammar, invalid_constraint
from heedful_model.constraints.matcher import Matcher
from heedful_model.constraints.passage import Passage, as_read
from heedful_model.constraints.pattern import one_of, read_pattern
from heedful_model.constraints.schema import schema_grammar
from heedful_model.constraints.vocabulary import Compiled
from heedful_model.decoding.options import Options, invalid_option
from heedful_model.decoding.resolve import Decoding, given_together
from heedful_model.errors import InputError
from heedful_model.tokenizer import Source
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.request import MAX_ITEMS, Request

MAX_CHOICE_TOKENS = 8192  # of all choices, which lie end to end in one request
_SPAN_BEAMS = 4  # for matching spans that are too many to rank
_T5_QUESTION = re.compile(r"\s*question:.*?\bcontext:", re.IGNORECASE | re.DOTALL)
# Ranking goes by the model's own probabilities, and has no steps that these could change.
_SEARCHING = {
    "min_new_tokens": 0,
    "length_penalty": 0,
    "no_repeat_ngram_size": 0,
    "repetition_penalty": 1,
    "forced_bos_token_id": None,
}


class Constraint(NamedTuple):
    """What one source's output is held to. It has either a grammar or choices."""

    option: str  # the one to name in a warning
    compiled: Compiled | None = None
    choices: Sequence[str] = ()  # in the order of the task's outputs
    results: int = 1  # of the choices
    passage: Passage | None = None  # of which the output is a span


class Constraints:
    """Checks and compiles a request's constraint once, which may take a while."""

    def __init__(
        self, served: ServedModel, request: Request, scored: Callable[[str], Decoding]
    ) -> None:
        """`scored` gives the decoding that scores a text."""
        _check_together(request)
        self._served, self._request, self._scored = served, request, scored
        self._pattern = None if request.regex is None else read_pattern(request.regex)
        has_list = request.choices is not None or (request.extractive and self._pattern)
        self._ranks = bool(has_list and not request.search.do_sample)
        self._choices = {text: index for index, text in enumerate(request.choices or ())}
        # This also holds choices that are drawn to the limits.
        self._scoring_choices = self._score_choices() if self._choices else None
        grammar = self._shared_grammar()
        self._compiled = grammar and served.vocabulary.compiled(grammar)
        if self._compiled:
            self._compiled.start()
        if self._ranks:
            _check_for_ranking(request, served)

    @property
    def search(self) -> Options:
        """The caller's options, as they apply to the search."""
        options, most_beams = self._request.search, self._served.limits.max_beams
        if not self._ranks:
            return options
        results = min(options.num_return_sequences or 1, most_beams)
        beams = max(options.num_beams or min(_SPAN_BEAMS, most_beams), results)
        changes = {"num_beams": beams, "num_return_sequences": results, "length_penalty": 0}
        return replace(options, do_sample=False, **changes)  # type: ignore[arg-type]

    def apply(self, source: Source, decoding: Decoding) -> tuple[Constraint, Decoding]:
        """Raises InputError."""
        option, results = self._request.constraint, self._request.search.num_return_sequences or 1
        compiled, passage = self._compiled, None
        if self._request.extractive:
            passage = self._passage(source)
            if self._ranks and (spans := self._matching_spans(passage)):
                scoring = given_together(list(spans.values()))
                return Constraint(option, None, list(spans), results, passage), scoring
            compiled = self._served.vocabulary.compiled(passage.grammar(self._pattern))
        elif self._ranks and self._scoring_choices:
            return Constraint(option, None, list(self._choices), results), self._scoring_choices
        assert compiled
        if given := decoding.prompt[1:] or [*filter(None, [decoding.rules.forced_first])]:
            self._check_beginning(compiled, given)
        return Constraint(option, compiled, passage=passage), decoding._replace(is_masked=True)

    def _shared_grammar(self) -> Grammar | None:
        if self._request.json_schema is not None:
            return schema_grammar(self._request.json_schema)
        if self._pattern:
            return self._pattern.grammar("regex")
        if self._choices and not self._ranks:
            return one_of(self._choices).grammar("choices")
        return None

    def _score_choices(self) -> Decoding:
        decodings, tokens, limit = [], 0, self._request.search.max_new_tokens
        for text, index in self._choices.items():
            name = f"choices[{index}]"
            try:
                decodings.append(self._scored(text))
            except InputError as error:
                raise InputError(error.reason, f"{name}: {error}") from None
            own = len(decodings[-1].prompt) - 1
            if limit and own > limit:
                raise invalid_option(f"{name} has {own} tokens, but max_new_tokens is {limit}")
            if (tokens := tokens + own) > MAX_CHOICE_TOKENS:
                raise invalid_constraint(f"choices has over {MAX_CHOICE_TOKENS} tokens in all")
        return given_together(decodings)

    def _passage(self, source: Source) -> Passage:
        """A pattern is matched against the source's own characters, and not the model's."""
        if not source.text:
            raise invalid_option("extractive needs a text, since the output is a span of one")
        asked = _T5_QUESTION.match(source.prefix + source.text)
        first = max(source.start, asked.end() - len(source.prefix) if asked else 0)
        read = [span for span in source.spans if span and span[1] > first]
        if not read:
            raise InputError("EMPTY_INPUT", "extractive needs some text after the instruction")
        spell = str if self._pattern else self._as_copied
        start, end = (read[0][0], read[-1][1]) if source.truncated else (0, len(source.text))
        return Passage(source.text, (max(start, first), end), spell)

    def _as_copied(self, piece: str) -> str:
        return as_read(self._served.tokenizer.as_written(piece), self._served.vocabulary.lacks)

    def _matching_spans(self, passage: Passage) -> dict[str, Decoding] | None:
        """None if they are too many to rank. Raises InputError if there are none."""
        assert self._compiled
        if (texts := passage.matches(Matcher(self._compiled), MAX_ITEMS)) is None:
            return None
        if not texts:
            raise InputError("NO_MATCH", "regex matches no run of whole words in the source")
        spans, tokens = {}, 0
        limit = self._request.search.max_new_tokens or self._served.limits.max_new_tokens
        for text in texts:
            with suppress(InputError):  # It is longer than any output may be.
                if len((decoding := self._scored(text)).prompt) - 1 <= limit:
                    spans[text], tokens = decoding, tokens + len(decoding.prompt)
            if tokens > min(MAX_CHOICE_TOKENS, self._served.info.cache_slots // 2):
                return None
        if not spans:
            raise InputError("NO_MATCH", f"regex matches only spans of over {limit} tokens")
        return spans

    def _check_beginning(self, compiled: Compiled, given: Sequence[int]) -> None:
        tokens, unknown = compiled.vocabulary.spellings.tokens, self._served.tokenizer.unknown_id
        has_text = any(tokens[token] or token == unknown for token in given)
        if has_text and not Matcher(compiled).after(given).readings:
            name = "target_prefix" if self._request.target_prefix else "forced_bos_token_id"
            raise invalid_option(f"{name} begins no output that {self._request.constraint} allows")


def _check_together(request: Request) -> None:
    names = [name for name in ("choices", "json_schema") if getattr(request, name) is not None]
    names += ["extractive"] if request.extractive else ["regex"] * (request.regex is not None)
    if names[1:]:
        raise invalid_option(f"{names[0]} and {names[1]} are both given; give only one")
    if request.choices is not None and not request.choices:
        raise InputError("EMPTY_INPUT", "choices is empty, but must hold at least one")
    changing_text = {
        "repair": request.repair,
        "glossary": request.glossary,
        "skip_special_tokens=False": not request.skip_special_tokens,
    }
    for name in filter(changing_text.get, changing_text):
        raise invalid_option(
            f"{name} cannot go with {names[0]}, since it changes the output's text"
        )


def _check_for_ranking(request: Request, served: ServedModel) -> None:
    options = request.search
    options.check(served.limits.vocab_size)
    given = [x for x, neutral in _SEARCHING.items() if getattr(options, x) not in (None, neutral)]
    given += [x for x in ("target_prefix", "bad_words") if getattr(request, x)]
    for name in (*given, *["bad_words_ids"] * bool(options.bad_words_ids)):
        what = "extractive and regex" if request.extractive else "choices"
        raise invalid_option(f"{name} has no effect with {what}, where the likeliest output wins")
