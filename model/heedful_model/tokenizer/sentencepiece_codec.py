"""A codec on SentencePiece itself, for Marian and M2M-100.

In these families SentencePiece only cuts the text. The ids come from a separate vocab.json.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from sentencepiece import SentencePieceProcessor, sentencepiece_pb2
from tokenizers import AddedToken

from heedful_model.checkpoint.files import blaming, read_json
from heedful_model.errors import LoadError
from heedful_model.tokenizer.codec import Span
from heedful_model.tokenizer.config import TokenizerConfig
from heedful_model.tokenizer.files import read_sentencepiece
from heedful_model.tokenizer.framing import leading_tag
from heedful_model.tokenizer.literals import Literals


class SentencePieceCodec:
    allows_clean_up = True
    silent_ids = ()
    _after_special = ""  # what follows a special token in decoded text

    def __init__(
        self,
        config: TokenizerConfig,
        special: Sequence[str],
        *,
        unknown_token: str,
        source_file: str,
        target_file: str,
        reserved: Sequence[str] = (),
    ) -> None:
        """`reserved` tokens take the ids that follow those of vocab.json."""
        if config.options.get("sp_model_kwargs"):
            raise LoadError("sp_model_kwargs in tokenizer_config.json is not supported")
        processors = {name: _load(config, name) for name in {source_file, target_file}}
        self._source, self._target = processors[source_file], processors[target_file]

        self.ids: dict[str, int] = read_json(config.folder / "vocab.json")
        if unknown_token not in self.ids:
            raise LoadError(f"vocab.json lacks the token {unknown_token}")
        self.unknown_id: int | None = self.ids[unknown_token]
        self._unknown_token = unknown_token
        self.ids |= {token: len(self.ids) + offset for offset, token in enumerate(reserved)}
        self.ids |= {token.content: index for index, token in config.added.items()}
        for token in special:
            self.ids.setdefault(token, len(self.ids))
        self._tokens = {index: token for token, index in self.ids.items()}
        self.size = max(self._tokens) + 1

        self._special = {self.ids[token] for token in special}
        self._literals = Literals(config, map(AddedToken, special))

    def encode(self, text: str, *, target: bool) -> tuple[list[int], list[Span]]:
        processor = self._target if target else self._source
        unknown = self.ids[self._unknown_token]
        ids, spans = [], []
        for offset, part, is_literal in self._literals.split(text):
            pieces = [(part, 0, len(part))] if is_literal else self._cut(part, processor)
            for piece, start, end in pieces:
                ids.append(self.ids.get(piece, unknown))
                spans.append((offset + start, offset + end))
        return ids, spans

    def decode(self, ids: Sequence[int], skip_special_tokens: bool) -> str:
        text, run = "", []
        for index in ids:
            if index not in self._special:
                run.append(self._tokens.get(index))
            elif not skip_special_tokens:
                text += self._join(run) + self._tokens[index] + self._after_special
                run = []
        return (text + self._join(run)).strip()

    def drop_unfinished(self, text: str) -> str:
        # Each byte of a partial character decodes as U+FFFD. The character may be a space, which
        # `decode` would strip along with the spaces before it.
        while text.endswith("\N{REPLACEMENT CHARACTER}"):
            text = text[:-1].rstrip()
        return text

    def settles(self, index: int) -> bool:
        return True

    def token(self, index: int) -> str | None:
        return self._tokens.get(index)

    def spelling(self, index: int) -> bytes:
        piece = "" if index in self._special else self._tokens.get(index, "")
        if self._source.is_byte(self._source.piece_to_id(piece)):  # such as <0xC3>
            return bytes.fromhex(piece[3:5])
        return piece.replace("▁", " ").encode()

    def _cut(self, text: str, processor: SentencePieceProcessor) -> list[tuple[str, int, int]]:
        result = sentencepiece_pb2.SentencePieceText()  # type: ignore[attr-defined]
        result.ParseFromString(processor.encode(text, out_type="serialized_proto"))
        position: Mapping[int, int] | range = range(len(text) + 1)  # by offset in bytes
        if not text.isascii():
            offsets = accumulate((len(character.encode()) for character in text), initial=0)
            position = {offset: index for index, offset in enumerate(offsets)}
        return [(p.piece, position[p.begin], position[p.end]) for p in result.pieces]

    def _join(self, pieces: list[str | None]) -> str:
        """None is an id past the vocabulary, which Transformers writes as the unknown token."""
        runs: list[list[str]] = [[]]
        for piece in pieces:
            if piece is None:
                runs.append([])
            else:
                runs[-1].append(piece)
        return self._unknown_token.join(self._source.decode_pieces(run) for run in runs)


class MarianCodec(SentencePieceCodec):
    """Adds `>>fr<<` tags, and output pieces that only the target's model knows."""

    _after_special = " "

    def _cut(self, text: str, processor: SentencePieceProcessor) -> list[tuple[str, int, int]]:
        tag = leading_tag(text)
        pieces = super()._cut(text[len(tag) :], processor)
        if not tag:
            return pieces
        shifted = ((piece, start + len(tag), end + len(tag)) for piece, start, end in pieces)
        return [(tag, 0, len(tag)), *shifted]

    def _join(self, pieces: list[str | None]) -> str:
        # Transformers joins with the source's model, which leaves foreign pieces as they are.
        text: str = self._source.decode_pieces([piece for piece in pieces if piece is not None])
        return text.replace("▁", " ")


def _load(config: TokenizerConfig, name: str) -> SentencePieceProcessor:
    path = config.folder / name
    with blaming(path, RuntimeError):
        return SentencePieceProcessor(model_proto=read_sentencepiece(path).SerializeToString())
