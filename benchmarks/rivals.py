"""CTranslate2 and Transformers, called in-process, as their users call them.

Each rival lives in a process of its own, so that its threads and its memory are its own.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.corpora import BUILD
from benchmarks.work import Answer, Timing, Work, peak_bytes, reset_peak
from heedful_model.checkpoint.files import read_json
from heedful_model.tokenizer import load_tokenizer

_Output = tuple[str, int, int]  # the text, and the lengths of the source and the output
_Translate = Callable[[Sequence[str], Work, int], list[_Output]]


class Setting(NamedTuple):
    workers: int  # batches that run at once
    threads: int  # for each
    batch: int

    def __str__(self) -> str:
        threads = f"{self.workers}×{self.threads} threads"
        return threads if self.batch == 1 else f"{threads}, batches of {self.batch}"


class Rival:
    """`engine` is "transformers", or one of CTranslate2's compute types."""

    def __init__(self, engine: str, model: str, device: str = "cpu") -> None:
        # At the top of the file, the hub's client would add to the memory of the rival's process.
        from heedful_model.checkpoint.hub import locate

        self._engine, self._device, self._folder = engine, device, locate(model).folder
        if engine != "transformers":
            _convert(model)
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def close(self) -> None:
        self._process.shutdown()

    def time(self, work: Work, setting: Setting) -> Timing:
        where = self._engine, self._device, self._folder
        return self._process.submit(_time, *where, work, setting).result()

    def tune(self, work: Work, cores: int) -> Setting:
        """The best split of the cores, then the best batch size, tried on half of the work."""
        if self._engine == "transformers":
            return Setting(1, cores, min(work.clients, 16 if self._device == "cpu" else 64))
        sample = replace(work, corpus=work.corpus.first(-(-len(work.corpus.sources) // 2)))

        @cache
        def rate(setting: Setting) -> float:
            found = self.time(sample, setting).rate
            click.echo(f"  CTranslate2 {self._engine}, {setting}: {found:.1f} tokens/s", err=True)
            return found

        splits = [n for n in range(1, cores + 1) if cores % n == 0]
        if work.clients == 1:
            return max((Setting(1, threads, 1) for threads in splits), key=rate)
        best = max((Setting(cores // threads, threads, 16) for threads in splits), key=rate)
        while True:
            near = [
                best._replace(batch=n) for n in (best.batch // 2, best.batch * 2) if 2 <= n <= 256
            ]
            best, before = max(best, *near, key=rate), best
            if best == before:
                return best


def _converted(model: str) -> Path:
    return BUILD / f"{'--'.join(Path(model).parts[-2:])}.ctranslate2"


def _convert(model: str) -> None:
    """CTranslate2 quantizes a float32 model as it loads it."""
    if not (folder := _converted(model)).exists():
        converter = Path(sys.executable).with_name("ct2-transformers-converter")
        draft = folder.with_suffix(".draft")
        subprocess.run([converter, "--model", model, "--output_dir", draft, "--force"], check=True)
        draft.rename(folder)


def _time(engine: str, device: str, folder: Path, work: Work, setting: Setting) -> Timing:
    """Runs in the rival's process. Tokenizing is timed; loading is not."""
    translate = _load(engine, device, work.model, folder, setting.workers, setting.threads)
    sources = work.corpus.sources
    answers = []
    reset_peak(os.getpid())
    start = time.perf_counter()
    for texts in [[source] for source in sources] if work.clients == 1 else [sources]:
        began = time.perf_counter()
        outputs = translate(texts, work, setting.batch)
        seconds = time.perf_counter() - began if work.clients == 1 else None
        answers += [Answer(*output, seconds) for output in outputs]
    return Timing(answers, time.perf_counter() - start, peak_bytes(os.getpid()))


@lru_cache(maxsize=1)
def _load(
    engine: str, device: str, model: str, folder: Path, workers: int, threads: int
) -> _Translate:
    if engine == "transformers":
        return _transformers(model, device, threads)
    return _ctranslate2(model, folder, device, engine, workers, threads)


def _ctranslate2(
    model: str, folder: Path, device: str, compute_type: str, workers: int, threads: int
) -> _Translate:
    for name in ("torch", "transformers"):  # only its converters need them, and they take memory
        sys.modules[name] = None  # type: ignore[assignment]
    import ctranslate2

    tokenizer = load_tokenizer(folder, read_json(folder / "config.json")["model_type"])
    defaults = read_json(folder / "generation_config.json")
    vocabulary = json.loads((_converted(model) / "shared_vocabulary.json").read_text())
    ids = {token: index for index, token in enumerate(vocabulary)}
    translator = ctranslate2.Translator(
        str(_converted(model)),
        device=device,
        compute_type=compute_type,
        inter_threads=workers,
        intra_threads=threads,
    )
    translator.translate_batch(
        [vocabulary[5:15]] * workers, max_batch_size=1, max_decoding_length=2
    )

    def translate(texts: Sequence[str], work: Work, batch: int) -> list[_Output]:
        sources = [tokenizer.encode_source(text, limit=1024, truncate=True).ids for text in texts]
        results = translator.translate_batch(  # it sorts them by length itself
            [[vocabulary[index] for index in source] for source in sources],
            max_batch_size=batch,
            beam_size=work.beams or defaults["num_beams"],
            length_penalty=defaults.get("length_penalty", 1),
            no_repeat_ngram_size=defaults.get("no_repeat_ngram_size", 0),
            min_decoding_length=defaults.get("min_length", 1) - 1,
            max_decoding_length=defaults.get("max_length", 513) - 1,
            return_end_token=True,
        )
        outputs = [[ids[token] for token in result.hypotheses[0]] for result in results]
        return [
            (tokenizer.decode(output), len(source), len(output))
            for source, output in zip(sources, outputs, strict=True)
        ]

    return translate


def _transformers(model: str, device: str, threads: int) -> _Translate:
    import torch
    import transformers

    torch.set_num_threads(threads)
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    halves = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(model).eval()
    network.to(device, torch.bfloat16 if halves else torch.float32)
    network.generate(torch.tensor([[5, 6, 1]], device=device), max_length=3, min_length=0)
    length = network.generation_config.max_length or 513

    def translate(texts: Sequence[str], work: Work, batch: int) -> list[_Output]:
        order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        outputs: dict[int, _Output] = {}
        for start in range(0, len(order), batch):
            chosen = order[start : start + batch]
            inputs = tokenizer([texts[i] for i in chosen], padding=True, return_tensors="pt")
            masks = inputs.attention_mask
            rows = network.generate(**inputs.to(device), num_beams=work.beams, max_length=length)
            for index, mask, row in zip(chosen, masks, rows[:, 1:].cpu(), strict=True):
                text = tokenizer.decode(row, skip_special_tokens=True)
                outputs[index] = text, int(mask.sum()), int((row != tokenizer.pad_token_id).sum())
        return [outputs[index] for index in range(len(texts))]

    return translate
