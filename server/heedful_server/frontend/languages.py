"""Finds the model, and that model's own codes, for the languages that a caller names."""

from collections.abc import Collection
from functools import partial

from heedful_model.errors import InputError
from heedful_model.tokenizer.framing import listing
from heedful_model.tokenizer.language_codes import nearest
from heedful_server.frontend.models import ServedModel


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
    """The first that translates between these. If only one is served, it gives its own error."""
    for served in models:
        if len(models) == 1 or _offers(served, own_code(served, source), own_code(served, target)):
            return served
    offers = [offer for served in models for offer in _offers_of(served)]
    origin = f" from {source[:20]!a}" if source else ""
    raise InputError(
        "UNKNOWN_LANGUAGE",
        f"no served model translates{origin} into {target[:20]!a};"
        f" on offer: {listing(offers) or 'no language'}",
    )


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
