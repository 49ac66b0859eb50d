"""Transformers' answers, to which ours are held."""

import numpy as np
import pytest
import torch

from benchmarks.harness import oracle
from benchmarks.harness.oracle import KINDS


class Oracle(oracle.Oracle):
    def generate(self, ids, target_prefix=None, **options):
        """The ids of each hypothesis, and their scores under beam search."""
        if target_prefix:
            first = options.get("forced_bos_token_id", self.config.forced_bos_token_id)
            forced = [] if first in (None, target_prefix[0]) else [first]
            prompt = [self.start, *forced, *target_prefix]
            options["decoder_input_ids"] = torch.tensor([prompt])
        given = options["decoder_input_ids"].shape[1] if target_prefix else 1
        source = torch.tensor([ids])
        output = self.model.generate(
            source,
            attention_mask=torch.ones_like(source),
            return_dict_in_generate=True,
            output_scores=True,
            **options,
        )
        sequences = output.sequences.tolist()
        if "sequences_scores" not in output:
            return [sequences[0][1:]], None
        lengths = (output.beam_indices >= 0).sum(dim=1).tolist()
        rows = zip(sequences, lengths, output.sequences_scores.tolist(), strict=True)
        real = [(row[1 : given + length], score) for row, length, score in rows if score > -1e6]
        return [ids for ids, _ in real], [score for _, score in real]

    def check(self, result, **options):
        """Asserts that a result has Transformers' ids, text, scores, logprobs and maps."""
        ids, scores = self.generate(result.source_token_ids, **options)
        assert [hypothesis.token_ids for hypothesis in result.hypotheses] == ids
        if scores:
            assert [one.score for one in result.hypotheses] == pytest.approx(
                scores, abs=1e-3, rel=1e-4
            )
        self.check_forced(result, options.get("decoder_start_token_id"))

    def check_forced(self, result, start=None):
        for hypothesis in result.hypotheses:
            if hypothesis.logprobs is None and hypothesis.attention is None:
                continue
            expected = self.force(result.source_token_ids, hypothesis.token_ids, start)
            if hypothesis.logprobs is not None:
                assert hypothesis.logprobs == pytest.approx(expected.logprobs, abs=1e-3)
            for kind in KINDS if hypothesis.attention else ():
                if (ours := getattr(hypothesis.attention, kind)) is not None:
                    np.testing.assert_allclose(ours, getattr(expected, kind), rtol=0, atol=1e-4)


def assert_same(result, other, tolerance=0):
    """The same hypotheses, with the same numbers: to the bit, unless there is a tolerance."""
    assert len(result.hypotheses) == len(other.hypotheses)
    for one, two in zip(result.hypotheses, other.hypotheses, strict=True):
        assert (one.token_ids, one.finish_reason) == (two.token_ids, two.finish_reason)
        pairs = [(one.score, two.score), (one.logprobs, two.logprobs)]
        pairs += [(getattr(one.attention, k, None), getattr(two.attention, k, None)) for k in KINDS]
        for a, b in pairs:
            assert (a is None) == (b is None)
            if a is not None:
                np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)
