"""A tokenizer's options and added tokens, merged from the four files that may hold them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from tokenizers import AddedToken

from heedful_model.checkpoint.files import Readable, blaming, read_json

# Special tokens that the vocabulary lacks get their ids in this order.
_ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
_MATCHING_RULES = ("single_word", "lstrip", "rstrip", "normalized", "special")


@dataclass(frozen=True)
class TokenizerConfig:
    folder: Readable
    options: dict[str, Any]  # tokenizer_config.json; special_tokens_map.json may override it
    added: dict[int, AddedToken]  # tokens that were saved with their ids
    serialized: dict[str, Any]  # tokenizer.json, or empty

    @classmethod
    def read(cls, folder: Readable) -> Self:
        options = read_json(folder / "tokenizer_config.json", optional=True)
        serialized = read_json(folder / "tokenizer.json", optional=True)
        if "additional_special_tokens" in options and not options.get("extra_special_tokens"):
            options["extra_special_tokens"] = options.pop("additional_special_tokens")

        # Newer folders keep all added tokens in one place, which overrides the older files.
        if "added_tokens_decoder" in options:
            with blaming(folder / "tokenizer_config.json", KeyError, ValueError):
                entries = options["added_tokens_decoder"].items()
                added = {int(index): _token(entry) for index, entry in entries}
            return cls(folder, options, added, serialized)

        options |= read_json(folder / "special_tokens_map.json", optional=True)
        config = cls(folder, options, {}, serialized)
        special = {*config.named({}).values(), *map(_content, config._listed() or ())}
        for content, index in read_json(folder / "added_tokens.json", optional=True).items():
            is_special = content in special
            config.added[index] = AddedToken(content, special=is_special, normalized=not is_special)
        with blaming(folder / "tokenizer.json", KeyError):
            for entry in serialized.get("added_tokens", ()):
                config.added[entry["id"]] = _token(entry)
        return config

    def named(self, defaults: Mapping[str, str]) -> dict[str, str]:
        """The special tokens that have a role, such as {"eos": "</s>"}."""
        return {role: _content(entry) for role, entry in self._named(defaults).items()}

    def special_tokens(
        self, defaults: Mapping[str, str], extras: Iterable[str], *, mask: AddedToken | None = None
    ) -> list[AddedToken]:
        """The tokens with a role, then the folder's other special tokens or else `extras`.

        `mask` is how the family matches its mask token where the folder gives only the text.
        """
        tokens = []
        for role, entry in self._named(defaults).items():
            if role == "mask" and mask and isinstance(entry, str):
                entry = mask.__getstate__() | {"content": entry}
            tokens.append(_token(entry, special=True))
        listed = self._listed()
        return tokens + [_token(e, special=True) for e in (extras if listed is None else listed)]

    def _named(self, defaults: Mapping[str, str]) -> dict[str, Any]:
        entries: dict[str, Any] = dict.fromkeys(_ROLES) | dict(defaults)
        custom = self.options.get("extra_special_tokens")
        for key, entry in (self.options | (custom if isinstance(custom, dict) else {})).items():
            if key.endswith("_token") and not isinstance(entry, bool):  # not `add_bos_token`
                entries[key.removesuffix("_token")] = entry
        return {role: entry for role, entry in entries.items() if entry}

    def _listed(self) -> list[Any] | None:
        listed = self.options.get("extra_special_tokens", {})
        return None if isinstance(listed, dict) else listed or []

    @property
    def older_extras(self) -> list[str]:
        """The list in special_tokens_map.json. Families put it in their default `extras`."""
        return [_content(entry) for entry in self.options.get("additional_special_tokens") or ()]


def _content(entry: str | dict[str, Any]) -> str:
    return entry if isinstance(entry, str) else str(entry["content"])


def _token(entry: str | dict[str, Any], **overrides: bool) -> AddedToken:
    """Files give a token either as its text or as an object with rules for matching it."""
    rules = {} if isinstance(entry, str) else {k: entry[k] for k in _MATCHING_RULES if k in entry}
    return AddedToken(_content(entry), **rules | overrides)
