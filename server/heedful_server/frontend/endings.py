"""A given text does not say which end token closes it, and Gemma has two.

Pretrained checkpoints end with <eos>, and instruction-tuned ones with <end_of_turn>, but their
configs list both. So the text is scored with each, and the likeliest counts.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from heedful_model.decoding.resolve import Decoding, given_together
from heedful_model.decoding.task import Outcome, Task
from heedful_server.frontend.parser import Job


def scored_together(jobs: Sequence[Job]) -> Task:
    """One task for jobs that score different targets of the same source."""
    decodings = [decoding for job in jobs for forms in _targets(job) for decoding in forms]
    return jobs[0].with_decoding(given_together(decodings)).task


def outcomes_of(jobs: Sequence[Job], together: Outcome) -> Iterator[Outcome]:
    """Each job's part of the outcome of `scored_together`."""
    outputs = iter(together.outputs)
    for job in jobs:
        best = [max(islice(outputs, len(x)), key=lambda one: one.score) for x in _targets(job)]
        yield together._replace(outputs=best)


def _targets(job: Job) -> Iterator[list[Decoding]]:
    """The forms of each output that it gives."""
    decoding = job.task.decoding
    for start, end in pairwise((0, *decoding.cuts, len(decoding.prompt))):
        *body, last = decoding.prompt[start:end]
        yield [decoding._replace(prompt=(*body, token)) for token in job.endings or [last]]
