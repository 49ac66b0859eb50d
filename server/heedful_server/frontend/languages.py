"""Finds the model, and that model's own codes, for the languages that a caller names."""

import re
from collections.abc import Collection
from functools import cache, partial

from babel import Locale

from heedful_model.errors import InputError
from heedful_model.tokenizer.framing import leading_tag, listing
from heedful_model.tokenizer.language_codes import nearest
from heedful_server.frontend.models import ServedModel

# In order of trust, since "in English" may speak of the source.
_INTO = [re.compile(rf"\b{word} (\w+)") for word in ("(?:in)?to", "in")]


def language_name(code: str) -> str:
    """In English."""
    return _names().get(code, code)


def language_asked_for(served: ServedModel, instruction: str) -> str:
    """The language that an instruction names, or else the model's only one. It may be empty."""
    if tag := leading_tag(instruction):
        return tag[2:-2]
    named = (name for words in _INTO for name in words.findall(instruction.lower()))
    if code := next(filter(None, map(_codes().get, named)), None):
        return code
    targets = {target for _, target in served.tokenizer.pairs}
    return targets.pop() if len(targets) == 1 else ""


def own_code(served: ServedModel, code: str) -> str:
    """So that "de-CH" finds "de", "de_DE" or "deu_Latn". One that is unknown stays as it is."""
    if not code or code in served.tokenizer.languages:
        return code
    return nearest(code, served.language_codes) or code


def output_language(served: ServedModel, prefix: str) -> str:
    """The language that this prefix, or the model's one direction, leads to. It may be empty."""
    encode = partial(served.tokenizer.encode_source, "", limit=served.max_source_tokens)
    asked = encode(prefix=prefix).ids
    found = {x for _, x in served.tokenizer.pairs if encode(target_language=x).ids == asked}
    return found.pop() if len(found) == 1 else ""


def model_for(models: Collection[ServedModel], source: str, target: str) -> ServedModel:
    """The first that translates between these, or its base if that does too.

    If only one is served, it gives its own error.
    """

    def fits(one: ServedModel) -> bool:
        return len(models) == 1 or _offers(one, own_code(one, source), own_code(one, target))

    if first := next(filter(fits, models), None):
        return next((x for x in models if x.info.name == first.info.base and fits(x)), first)
    offers = [offer for served in models for offer in _offers_of(served)]
    origin = f" from {source[:20]!a}" if source else ""
    raise InputError(
        "UNKNOWN_LANGUAGE",
        f"no served model translates{origin} into {target[:20]!a};"
        f" on offer: {listing(offers) or 'no language'}",
    )


def sources_for(models: Collection[ServedModel], target: str) -> set[str]:
    """The languages that they translate into this one. An empty code stands for any."""
    sources = set[str]()
    for served in models:
        tokenizer, own = served.tokenizer, own_code(served, target)
        if tokenizer.pairs:
            sources.update(source for source, _ in tokenizer.pairs_for("", own))
        elif own in tokenizer.languages:
            sources.update(tokenizer.languages)
    return sources


def _offers(served: ServedModel, source: str, target: str) -> bool:
    tokenizer = served.tokenizer
    if tokenizer.pairs:
        return bool(tokenizer.pairs_for(source, target))
    return target in tokenizer.languages and source in ("", *tokenizer.languages)


def _offers_of(served: ServedModel) -> list[str]:
    name, tokenizer = served.info.name, served.tokenizer
    if tokenizer.languages and not tokenizer.pairs:
        return [f"{len(tokenizer.languages)} languages ({name})"]
    return [f"{source or 'any'} to {target} ({name})" for source, target in tokenizer.pairs]


@cache
def _names() -> dict[str, str]:
    return dict(Locale("en").languages)


@cache
def _codes() -> dict[str, str]:
    return {name.lower(): code for code, name in _names().items()}
