"""One run, from sentence pairs to a finished folder. It can be interrupted and resumed."""

import hashlib
import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from typing import Any, NamedTuple

import safetensors.torch

from heedful_model.errors import InputError
from heedful_model.tokenizer import Tokenizer, load_tokenizer
from heedful_model.training.batches import Example, group, shuffled
from heedful_model.training.corpus import Corpus, Pair, hold_out
from heedful_model.training.folder import Folder
from heedful_model.training.hardware import Hardware
from heedful_model.training.learner import Learner
from heedful_model.training.marian import configuration
from heedful_model.training.recipe import MAX_TOKENS, Recipe, TrainingError
from heedful_model.training.vocabulary import learn_vocabulary

_SECONDS_BETWEEN_CHECKPOINTS = 300
_WEIGHTS = "model.safetensors"


class Score(NamedTuple):
    loss: float
    step: int


class TrainingRun:
    """Picks up the folder's unfinished run if that has the same recipe and pairs."""

    def __init__(
        self,
        recipe: Recipe,
        corpus: Corpus,
        validation: Corpus | None,
        folder: Folder,
        hardware: Hardware,
        overwrite: bool,
        say: Callable[[str], None],
    ) -> None:
        self._recipe, self._folder, self._say = recipe, folder, say
        pairs, held = (
            (corpus.pairs, validation.pairs) if validation else hold_out(corpus.pairs, recipe.seed)
        )
        self._identity = asdict(recipe) | {"pairs": _digest(pairs, held)}
        saved = self._claim(overwrite)

        say(f"Preparing {len(corpus.pairs) + corpus.blank:,} lines")  # millions take minutes
        files = saved["files"] if saved else learn_vocabulary(pairs, recipe.vocab_size)
        configs = configuration(recipe, vocab_size=len(json.loads(files["vocab.json"])))
        self._files = files | {n: json.dumps(c, indent=2).encode() for n, c in configs.items()}
        if not saved:
            folder.discard(_WEIGHTS)
        for name, data in self._files.items():
            folder.write(name, data)

        tokenizer = load_tokenizer(folder.work, "marian")  # the server's, so the two cannot differ
        self._examples = self._encode("Training", tokenizer, pairs, corpus.blank)
        if held:
            blank = validation.blank if validation else 0
            checked = self._encode("Validation", tokenizer, held, blank)
        else:
            say("Validation: too few pairs to hold any out, so it uses the training pairs")
            checked = list(dict.fromkeys(self._examples))
        self._validation = group(checked, recipe.batch_tokens)

        self._learner = Learner(recipe, configs["config.json"], hardware)
        self.steps = recipe.total_steps(len(group(self._examples, recipe.batch_tokens)))
        self.step, self.best = 0, Score(math.inf, 0)
        say(
            f"Model: {self._learner.size / 1e6:.1f}M parameters, a vocabulary of {tokenizer.size:,}"
            f"; {self.steps:,} steps on {hardware.device} in {hardware.precision}"
        )
        if saved:
            self.step, self.best = saved["step"], Score(*saved["best"])
            self._learner.restore(saved["learner"])
            say(f"Resuming after step {self.step:,}")

    def train(self) -> Iterator[float]:
        """Yields each step's loss. Between steps, the caller may `save` and leave."""
        batches = shuffled(self._examples, self._recipe.batch_tokens, self._recipe.seed)
        steps_between_validations = min(max(self.steps // 10, 50), 1000)
        saved_at = time.monotonic()
        for batch in islice(batches, self.step, self.steps):
            self.step += 1
            loss = self._finite(self._learner.learn(batch, self.step, self.steps))
            due = self.step % steps_between_validations == 0 or self.step == self.steps
            if due:
                self._validate()
            if due or time.monotonic() > saved_at + _SECONDS_BETWEEN_CHECKPOINTS:
                self.save()
                saved_at = time.monotonic()
            yield loss
        self._folder.publish(_WEIGHTS, *self._files)

    def save(self) -> None:
        self._folder.save_checkpoint(
            {
                "identity": self._identity,
                "files": self._files,
                "step": self.step,
                "finished": self.step == self.steps,
                "best": tuple(self.best),
                "learner": self._learner.state(),
            }
        )

    def _validate(self) -> None:
        score = Score(self._finite(self._learner.validate(self._validation)), self.step)
        self.best = min(self.best, score)
        if self.best is score:
            tensors = self._learner.weights.tensors
            self._folder.write(_WEIGHTS, safetensors.torch.save(tensors, {"format": "pt"}))
        mark = ", the best so far" if self.best is score else ""
        self._say(f"Step {self.step:,}: validation loss {score.loss:.3f}{mark}")

    def _claim(self, overwrite: bool) -> dict[str, Any] | None:
        """The checkpoint to resume from, if any. Replacing other work needs `overwrite`."""
        folder = self._folder
        try:
            saved = folder.load_checkpoint()
            if saved and saved["identity"] != self._identity:
                change = _difference(saved["identity"], self._identity)
                raise TrainingError(f"{folder.path} holds an unfinished run with {change}")
        except TrainingError as error:
            if not overwrite:
                raise TrainingError(f"{error}; pass --overwrite to start afresh") from error
            saved = None
        if folder.occupied() and not overwrite and not (saved and saved["finished"]):
            raise TrainingError(
                f"{folder.path} is not empty; name another folder, or pass --overwrite"
            )
        return saved

    def _encode(
        self, purpose: str, tokenizer: Tokenizer, pairs: Sequence[Pair], blank: int
    ) -> list[Example]:
        examples = []
        for source, target in pairs:
            try:
                source_ids = tokenizer.encode_source(source, limit=MAX_TOKENS).ids
                target_ids = tokenizer.encode_target(target, limit=MAX_TOKENS)
            except InputError:
                continue
            examples.append(Example(tuple(source_ids), tuple(target_ids)))
        if not examples:
            raise TrainingError(f"every {purpose.lower()} pair has over {MAX_TOKENS} tokens")
        self._say(
            f"{purpose}: {len(examples):,} pairs; skipped {blank:,} blank"
            f" and {len(pairs) - len(examples):,} of over {MAX_TOKENS} tokens"
        )
        return examples

    def _finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            raise TrainingError(f"the loss is {loss} at step {self.step:,}; lower --learning-rate")
        return loss


def _digest(*parts: Sequence[Pair]) -> str:
    digest = hashlib.sha256()
    for pairs in parts:
        for source, target in pairs:
            digest.update(f"{source}\t{target}\n".encode())
        digest.update(b"\0")
    return digest.hexdigest()


def _difference(old: dict[str, Any], new: dict[str, Any]) -> str:
    key = next(key for key in old if old[key] != new[key])
    if key == "pairs":
        return "other pairs"
    flag = "--" + key.replace("_", "-")
    return f"no {flag}" if old[key] is None else f"{flag} {old[key]}"
