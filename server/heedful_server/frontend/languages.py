"""Finds the model, and that model's own codes, for the languages that a caller names."""

from collections.abc import Collection
from functools import partial

from heedful.v1 import inference_pb2 as pb
from heedful_model.errors import InputError
from heedful_model.tokenizer.framing import listing
from heedful_model.tokenizer.language_codes import nearest
from heedful_server.frontend.models import ServedModel


def own_code(served: ServedModel, code: str) -> str:
    """So that "de-CH" finds "de", "de_DE" or "deu_Latn". One that is unknown stays as it is."""
    if not code or code in served.tokenizer.languages:
        return code
    return nearest(code, served.language_codes) or code


def use_own_codes(served: ServedModel, how: pb.InputOptions) -> None:
    if how.source_language or how.target_language:
        how.source_language = own_code(served, how.source_language)
        how.target_language = own_code(served, how.target_language)


def output_language(served: ServedModel, how: pb.InputOptions) -> str:
    """As it was named, or else as the prefix or the model's one direction says. May be empty."""
    if how.target_language:
        return how.target_language
    encode = partial(served.tokenizer.encode_source, "", limit=served.max_source_tokens)
    asked = encode(prefix=how.prefix).ids
    found = {x for _, x in served.tokenizer.pairs if encode(target_language=x).ids == asked}
    return found.pop() if len(found) == 1 else ""


def model_for(models: Collection[ServedModel], how: pb.InputOptions) -> ServedModel:
    """The first that translates into `how.target_language`. The only one speaks for itself."""
    for served in models:
        if len(models) == 1 or _offers(served, how):
            return served
    offers = [offer for served in models for offer in _offers_of(served)]
    source = f" from {how.source_language[:20]!a}" if how.source_language else ""
    raise InputError(
        "UNKNOWN_LANGUAGE",
        f"no served model translates{source} into {how.target_language[:20]!a};"
        f" on offer: {listing(offers) or 'no language'}",
    )


def _offers(served: ServedModel, how: pb.InputOptions) -> bool:
    tokenizer = served.tokenizer
    source, target = own_code(served, how.source_language), own_code(served, how.target_language)
    if tokenizer.pairs:
        return bool(tokenizer.pairs_for(source, target))
    return target in tokenizer.languages and source in ("", *tokenizer.languages)


def _offers_of(served: ServedModel) -> list[str]:
    name, tokenizer = served.info.name, served.tokenizer
    if tokenizer.languages and not tokenizer.pairs:
        return [f"{len(tokenizer.languages)} languages ({name})"]
    return [f"{source or 'any'} to {target} ({name})" for source, target in tokenizer.pairs]
