"""The loss and its gradients, held to Transformers', and the parts that feed them."""

import random
from itertools import islice

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import MarianConfig, MarianMTModel

from heedful_model.checkpoint.architecture import Stack
from heedful_model.checkpoint.families import FAMILIES
from heedful_model.checkpoint.settings import Settings
from heedful_model.training.batches import Example, group, shuffled
from heedful_model.training.hardware import Hardware
from heedful_model.training.learner import Learner
from heedful_model.training.marian import configuration
from heedful_model.training.ops import dropout
from heedful_model.training.recipe import SIZES, Recipe

VOCABULARY = 50
RECIPE = Recipe(d_model=16, layers=2, heads=2, d_ff=24, dropout=0, warmup_steps=1)
CONFIG = configuration(RECIPE, VOCABULARY)["config.json"]


def examples(count, longest=12):
    generator = random.Random(0)

    def sentence():
        return (*generator.choices(range(2, VOCABULARY - 1), k=generator.randint(1, longest)), 0)

    return [Example(sentence(), sentence()) for _ in range(count)]


def learner(precision="float32"):
    return Learner(RECIPE, CONFIG, Hardware(torch.device("cpu"), precision))


def test_the_loss_and_every_gradient_are_those_of_transformers():
    ours, batch = learner(), examples(20)
    theirs = MarianMTModel(MarianConfig(**CONFIG))
    with torch.no_grad():
        for tensor in ours.weights.tensors.values():  # so that no bias is 0, and no gain is 1
            tensor += 0.2 * torch.randn_like(tensor)
    assert not theirs.load_state_dict(ours.weights.tensors, strict=False).unexpected_keys
    theirs.final_logits_bias.requires_grad_()

    def padded(sentences, filler):
        return pad_sequence([*map(torch.tensor, sentences)], True, filler)

    pad = VOCABULARY - 1
    sources = padded((example.source for example in batch), pad)
    labels = padded((example.target for example in batch), -100)
    output = theirs(sources, attention_mask=sources != pad, labels=labels)
    smoothed = torch.nn.functional.cross_entropy(output.logits.mT, labels, label_smoothing=0.1)
    smoothed.backward()

    gradients = {}
    for name, tensor in ours.weights.tensors.items():
        tensor.register_hook(lambda grad, name=name: gradients.update({name: grad.clone()}))
    assert ours.validate([batch[:7], batch[7:]]) == pytest.approx(output.loss.item(), rel=1e-5)
    assert ours.learn(batch, 1, 1) == pytest.approx(smoothed.item(), rel=1e-5)

    expected = {name: x.grad for name, x in theirs.named_parameters() if x.requires_grad}
    expected["final_logits_bias"] = theirs.final_logits_bias.grad
    for each in (gradients, expected):
        each["model.shared.weight"][pad] = 0  # that row is not learned
    torch.testing.assert_close(gradients, expected, atol=1e-5, rtol=1e-3)


def test_bfloat16_changes_the_loss_by_rounding_only():
    exact, rounded = (learner(name).validate([examples(20)]) for name in ("float32", "bfloat16"))
    assert rounded != exact
    assert rounded == pytest.approx(exact, rel=0.01)


def test_the_default_size_is_the_papers_base_model():
    config = Settings("config.json", configuration(SIZES["base"], VOCABULARY)["config.json"])
    model = FAMILIES["marian"].architecture(config)
    assert model.encoder == model.decoder
    assert model.encoder == Stack(layers=6, heads=8, d_k=64, d_ff=2048, d_model=512)
    assert (model.positions, model.activation, model.pre_norm) == ("sinusoidal", "relu", False)


@pytest.mark.parametrize("rate", [0, 0.1, 0.7])
def test_dropout_drops_its_share_of_every_column_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    x = dropout(torch.ones(50_001, 4), rate)
    assert (x == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.01)
    assert x.mean().item() == pytest.approx(1, abs=0.02)


def test_the_rate_warms_up_and_then_falls():
    recipe = Recipe(learning_rate=1, warmup_steps=2)
    assert [recipe.rate(step, 5) for step in range(1, 6)] == [0.5, 1, 0.75, 0.5, 0.25]


@pytest.mark.parametrize("tokens", [1, 30, 200])
def test_each_pass_has_every_pair_once_in_batches_within_the_limit(tokens):
    corpus = examples(300)
    count = len(group(corpus, tokens))
    batches = list(islice(shuffled(corpus, tokens, seed=0), 2 * count))
    assert batches[:count] != batches[count:]
    for one_pass in (batches[:count], batches[count:]):
        assert sorted(example for batch in one_pass for example in batch) == sorted(corpus)
    for batch in batches:
        longest = max(len(side) for example in batch for side in example)
        assert len(batch) == 1 or len(batch) * longest <= tokens
