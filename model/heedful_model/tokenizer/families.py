"""Each of Transformers' tokenizer classes, as a recipe for a codec and a framing.

Transformers does not run tokenizer.json as it was saved. It takes the vocabulary and rebuilds the
steps around it, and the two differ on stray spaces. These recipes rebuild the same steps.
"""

import re
from collections.abc import Callable
from dataclasses import replace

import tokenizers
from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers

from heedful_model.checkpoint.files import blaming, read_json
from heedful_model.errors import LoadError
from heedful_model.tokenizer import language_codes, vocabularies
from heedful_model.tokenizer.byte_codec import ByteCodec
from heedful_model.tokenizer.codec import Codec
from heedful_model.tokenizer.config import TokenizerConfig
from heedful_model.tokenizer.framing import Framing
from heedful_model.tokenizer.pipeline_codec import BYTE_FALLBACK, PipelineCodec, falls_back_on_bytes
from heedful_model.tokenizer.sentencepiece_codec import MarianCodec, SentencePieceCodec
from heedful_model.tokenizer.vocabularies import Pieces

Recipe = Callable[[TokenizerConfig], tuple[Codec, Framing]]

_CODE = r"(?!mul$)[a-z]{2,3}(_[A-Za-z]+)*"  # "mul" stands for many languages
_BASIC = {"eos": "</s>", "unk": "<unk>", "pad": "<pad>"}
_FAIRSEQ = _BASIC | {"bos": "<s>", "sep": "</s>"}
_MASKED = _FAIRSEQ | {"cls": "<s>", "mask": "<mask>"}
_GEMMA = {role: f"<{role}>" for role in ("bos", "eos", "unk", "pad", "mask")}


def t5(config: TokenizerConfig) -> tuple[Codec, Framing]:
    sentinels = [f"<extra_id_{n}>" for n in range(config.options.get("extra_ids", 100))]
    vocabulary = vocabularies.read_unigram(
        config, "spiece.model", lambda pieces: pieces + [(s, 0.0) for s in reversed(sentinels)]
    )
    # Transformers takes the unknown id to be 2, but in MADLAD that is the end token.
    ids = {piece: index for index, (piece, _) in enumerate(vocabulary.pieces)}
    model = models.Unigram(vocabulary.pieces, ids.get(config.named(_BASIC).get("unk", ""), 2))
    pipeline = _metaspace_pipeline(model, vocabulary.normalizers, split_at_whitespace=True)
    codec = PipelineCodec(pipeline, config, _BASIC, [*config.older_extras, *sentinels])
    return codec, replace(_ending(codec), pairs=_translation_prefixes(config), has_tasks=True)


def byt5(config: TokenizerConfig) -> tuple[Codec, Framing]:
    codec = ByteCodec(config)
    return codec, Framing(after=(codec.end_id,))


def bart(config: TokenizerConfig) -> tuple[Codec, Framing]:
    vocabulary = vocabularies.read_byte_level(config)
    pipeline = tokenizers.Tokenizer(models.BPE(vocabulary.ids, vocabulary.merges))
    add_prefix_space = bool(config.options.get("add_prefix_space"))
    pipeline.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space)
    pipeline.decoder = decoders.ByteLevel()
    codec = PipelineCodec(pipeline, config, _MASKED, config.older_extras)
    first, last = codec.require(codec.named["cls"]), codec.require(codec.named["sep"])
    return codec, Framing(before=(first,), after=(last,))


def pegasus(config: TokenizerConfig) -> tuple[Codec, Framing]:
    options = config.options
    sentence_mask = options.get("mask_token_sent", "<mask_1>")
    reserved = [f"<unk_{n}>" for n in range(2, options.get("offset", 103))]

    def arrange(pieces: Pieces) -> Pieces:
        """Masks and reserved tokens follow the first two pieces."""
        # Transformers' converter swaps the two masks' defaults.
        word_mask = config.named({"mask": "<mask_1>"}).get("mask")
        masks = dict.fromkeys([word_mask, options.get("mask_token_sent", "<mask_2>")])
        first = [(token, 0.0) for token in ("<pad>", "</s>", *masks) if token]
        return first + [(token, -100.0) for token in reserved] + pieces[2:]

    defaults = _BASIC | {"mask": "<mask_2>"}
    vocabulary = vocabularies.read_unigram(config, "spiece.model", arrange)
    unknown_id = vocabulary.pieces.index((config.named(defaults)["unk"], 0.0), 1)
    steps = [*(vocabulary.normalizers or [normalizers.Replace("\n", " ")]), _squeeze_spaces(" ")]
    pipeline = _metaspace_pipeline(models.Unigram(vocabulary.pieces, unknown_id), steps)
    codec = PipelineCodec(pipeline, config, defaults, filter(None, [sentence_mask, *reserved]))
    return codec, _ending(codec)


def mbart(config: TokenizerConfig) -> tuple[Codec, Framing]:
    codec, framing = _mbart(config, language_codes.MBART, "▁", split_at_whitespace=True)
    return codec, replace(framing, language_place="last", decoder_role="start")


def mbart_50(config: TokenizerConfig) -> tuple[Codec, Framing]:
    return _mbart(config, language_codes.MBART_50, " ", split_at_whitespace=False)


def _mbart(
    config: TokenizerConfig, codes: tuple[str, ...], squeezed: str, *, split_at_whitespace: bool
) -> tuple[Codec, Framing]:
    vocabulary = vocabularies.read_unigram(
        config, "sentencepiece.bpe.model", lambda old: vocabularies.fairseq_order(old, codes)
    )
    steps = [*vocabulary.normalizers, normalizers.Strip(left=False), _squeeze_spaces(squeezed)]
    model = models.Unigram(vocabulary.pieces, unk_id=3)
    pipeline = _metaspace_pipeline(model, steps, split_at_whitespace=split_at_whitespace)
    mask = AddedToken(lstrip=True, normalized=False)
    codec = PipelineCodec(pipeline, config, _MASKED, [*codes, *config.older_extras], mask)
    languages = {code: codec.require(code) for code in codes} | _added(codec, "[a-z]{2}_[A-Z]{2}")
    return codec, _with_languages(_ending(codec), config, languages, "en_XX")


def nllb(config: TokenizerConfig) -> tuple[Codec, Framing]:
    vocabulary = vocabularies.read_fairseq_pairs(config, "sentencepiece.bpe.model")
    unknown = config.named(_MASKED)["unk"]
    model = models.BPE(vocabulary.ids, vocabulary.merges, unk_token=unknown, fuse_unk=True)
    steps = [*vocabulary.normalizers, _squeeze_spaces(" ")] if vocabulary.normalizers else []
    pipeline = _metaspace_pipeline(model, steps)
    mask = AddedToken(lstrip=True, normalized=True)
    codec = PipelineCodec(pipeline, config, _MASKED, config.older_extras, mask)
    framing = _ending(codec)
    if config.options.get("legacy_behaviour"):
        framing = replace(framing, language_place="last")  # but still forced first in the output
    languages = _added(codec, "[a-z]{3}_[A-Z][a-z]{3}")
    return codec, _with_languages(framing, config, languages, "eng_Latn")


def marian(config: TokenizerConfig) -> tuple[Codec, Framing]:
    if config.options.get("separate_vocabs"):
        raise LoadError("separate_vocabs in tokenizer_config.json is not supported")
    named = config.named(_BASIC)
    codec = MarianCodec(
        config,
        [token.content for token in config.special_tokens(_BASIC, config.older_extras)],
        unknown_token=named["unk"],
        source_file="source.spm",
        target_file="target.spm",
    )
    tags = {t[2:-2]: i for t, i in codec.ids.items() if t.startswith(">>") and t.endswith("<<")}
    # A model of several languages joins their codes with "+", or has a name for the group.
    sources, targets = (
        [
            code if re.fullmatch(_CODE, code) else ""
            for code in str(config.options.get(key, "")).split("+")
        ]
        for key in ("source_lang", "target_lang")
    )
    asking = {tag: f">>{tag}<< " for tag in tags} or dict.fromkeys(filter(None, targets[:1]), "")
    pairs = {(source, target): asking[target] for source in sources for target in asking}
    end = codec.ids[named["eos"]]
    return codec, Framing(after=(end,), languages=tags, language_place="tag", pairs=pairs)


def m2m_100(config: TokenizerConfig) -> tuple[Codec, Framing]:
    code_set = config.options.get("language_codes", "m2m100")
    if code_set not in language_codes.M2M_100:
        raise LoadError(f"language_codes {code_set!r} in tokenizer_config.json is not supported")
    tokens = {code: f"__{code}__" for code in language_codes.M2M_100[code_set]}
    named = config.named(_FAIRSEQ)
    codec = SentencePieceCodec(
        config,
        [token.content for token in config.special_tokens(_FAIRSEQ, config.older_extras)],
        unknown_token=named["unk"],
        source_file="sentencepiece.bpe.model",
        target_file="sentencepiece.bpe.model",
        reserved=list(tokens.values()),
    )
    languages = {code: codec.ids[token] for code, token in tokens.items()}
    framing = Framing(after=(codec.ids[named["eos"]],))
    return codec, _with_languages(framing, config, languages, "en")


def gemma(config: TokenizerConfig) -> tuple[Codec, Framing]:
    pipeline = _saved_pipeline(config)
    if not isinstance(model := pipeline.model, models.BPE):
        raise LoadError("tokenizer.json holds another kind of model than tokenizer_class uses")
    model.unk_token, model.fuse_unk, model.byte_fallback = config.named(_GEMMA)["unk"], True, True
    pipeline.normalizer = normalizers.Replace(" ", "▁")
    pipeline.pre_tokenizer, pipeline.decoder = None, BYTE_FALLBACK
    return _framed_as_saved(pipeline, PipelineCodec(pipeline, config, _GEMMA, config.older_extras))


def as_saved(config: TokenizerConfig) -> tuple[Codec, Framing]:
    """For the generic classes, which do run tokenizer.json as it is."""
    pipeline = _saved_pipeline(config)
    is_usual = isinstance(pipeline.decoder, decoders.Metaspace | decoders.ByteLevel)
    if not (is_usual or falls_back_on_bytes(pipeline)):
        # Other decoders may rewrite text that has already been streamed.
        raise LoadError("tokenizer.json has a decoder other than Metaspace, ByteLevel or Gemma's")
    return _framed_as_saved(pipeline, PipelineCodec(pipeline, config, {}, config.older_extras))


def _saved_pipeline(config: TokenizerConfig) -> tokenizers.Tokenizer:
    path = config.folder / "tokenizer.json"
    with blaming(path, ValueError):
        pipeline = tokenizers.Tokenizer.from_buffer(path.read_bytes())
    pipeline.no_truncation()
    pipeline.no_padding()
    return pipeline


def _framed_as_saved(pipeline: tokenizers.Tokenizer, codec: PipelineCodec) -> tuple[Codec, Framing]:
    probe = pipeline.encode("a")
    own = [place for place, sequence in enumerate(probe.sequence_ids) if sequence is not None]
    framing = Framing(before=tuple(probe.ids[: own[0]]), after=tuple(probe.ids[own[-1] + 1 :]))
    if falls_back_on_bytes(pipeline) and "eos" in codec.named:
        # Gemma's outputs follow its <bos> and close with its <eos>, whatever frames a source.
        framing = replace(framing, target=((), (codec.require(codec.named["eos"]),)))
    return codec, framing


def _translation_prefixes(config: TokenizerConfig) -> dict[tuple[str, str], str]:
    tasks = read_json(config.folder / "config.json", optional=True).get("task_specific_params")
    return {
        (found[1], found[2]): task["prefix"]
        for name, task in (tasks or {}).items()
        if (found := re.fullmatch(r"translation_(\w+?)_to_(\w+)", name)) and task.get("prefix")
    }


def _metaspace_pipeline(
    model: models.Model, steps: list[normalizers.Normalizer], *, split_at_whitespace: bool = False
) -> tokenizers.Tokenizer:
    """SentencePiece's convention: a word's first piece starts with ▁."""
    pipeline = tokenizers.Tokenizer(model)
    pipeline.normalizer = normalizers.Sequence(steps)
    splitters = [pre_tokenizers.WhitespaceSplit()] if split_at_whitespace else []
    pipeline.pre_tokenizer = pre_tokenizers.Sequence([*splitters, pre_tokenizers.Metaspace()])
    pipeline.decoder = decoders.Metaspace()
    return pipeline


def _squeeze_spaces(replacement: str) -> normalizers.Normalizer:
    return normalizers.Replace(Regex(" {2,}"), replacement)


def _ending(codec: PipelineCodec) -> Framing:
    return Framing(after=(codec.require(codec.named["eos"]),))


def _added(codec: PipelineCodec, pattern: str) -> dict[str, int]:
    """Languages are found by their form, since fine-tuned models often add their own."""
    added = sorted(codec.added.items())
    return {token.content: index for index, token in added if re.fullmatch(pattern, token.content)}


def _with_languages(
    framing: Framing, config: TokenizerConfig, languages: dict[str, int], default: str
) -> Framing:
    source = config.options.get("src_lang") or default
    target = config.options.get("tgt_lang") or source
    for key, code in (("src_lang", source), ("tgt_lang", target)):
        if code not in languages:
            raise LoadError(f"{key} is {code!r}, but the tokenizer has no token for it")
    return replace(framing, languages=languages, default_source=source, default_target=target)
