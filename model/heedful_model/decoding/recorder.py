"""What one request captures of the attention weights, and the limit on their size."""

from collections.abc import Sequence

from heedful_model.backends.batch import AttentionCapture
from heedful_model.decoding.alignment_capture import AlignmentCapture
from heedful_model.decoding.search import Search
from heedful_model.decoding.task import Outcome, Output, Task


class MapRecorder:
    def __init__(self, task: Task) -> None:
        self._maps, self._source = task.maps, len(task.source)
        self._results = task.decoding.results
        decoder, cross = (task.maps.decoder, task.maps.cross) if task.maps else (None, None)
        self._alignment = AlignmentCapture.of(task.align, cross) if task.align else None
        source = self._alignment or cross
        self.layouts = decoder.layout if decoder else None, source.layout if source else None
        self._encoder: AttentionCapture | None = None

    def capture_encoder(self) -> AttentionCapture | None:
        if self._maps and self._maps.encoder:
            self._encoder = self._maps.encoder.layout.capture(self._source, self._source)
        return self._encoder

    def fits(self, length: int) -> bool:
        """Whether the maps are within the limit if no output is longer than this."""
        maps = self._maps
        return not maps or maps.size(self._source, [length] * self._results) <= maps.max_bytes

    def limit(self, search: Search) -> None:
        """Raises InputError if the search shows by now that the maps will be too large."""
        if not (maps := self._maps):
            return
        finished, growing = search.lengths()
        if len(finished) < self._results:  # Live hypotheses must make up for the missing results.
            outputs = [*(length - 1 for length in finished), *growing]
            maps.check_size(self._source, outputs[: self._results])
        elif maps.size(self._source, growing[:1]) > maps.max_bytes:
            search.captures = False  # `close` refuses, if one of them wins after all

    def close(self, outputs: Sequence[Output]) -> Outcome:
        """Checks the size of the maps, and parts the aligning heads from the rest."""
        if self._maps:
            self._maps.check_size(self._source, [len(output.token_ids) for output in outputs])
        return Outcome([*map(self._split, outputs)], self._encoder.out if self._encoder else None)

    def _split(self, output: Output) -> Output:
        if not self._alignment or output.cross is None:
            return output
        cross, aligning = self._alignment.split(output.cross)
        return output._replace(cross=cross, aligning=aligning)
