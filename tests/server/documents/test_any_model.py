"""Whatever the model says, a file of any format keeps its structure, placeholders and figures."""

import random
import re
from collections import Counter

import pytest
from babel.messages.pofile import read_po

from benchmarks.harness.scripted import swap_case
from tests.server.documents.samples import FORMATS
from tests.server.documents.support import kinds

SYNTAX = [
    *"<>&\"'\\*_`~|#[](){}%$!-=+:.@?\n\t\x00\ufdd0\u2028",
    *["<b>", "</b>", "</p>", "<script>", "<!--", "-->", "]]>", "&amp;", "&x", "\n\n", "```", "1."],
    *["00:00:01,000 --> 00:00:02,000", "%s", "{x}", "{0}", "[a](b)", "---", "!!! x", "\\u", "𝒳"],
]
STAND_INS_AND_FIGURES = ["X1", "X2", "X 3", "213", "287", "250", "12", "0"]
HARMLESS = ["l'eau", '"so"', "%", "&", "<", "#", "-", "*", "!", "(so)"]


def sample(name, seed):
    rng = random.Random(seed)
    file = FORMATS[name][1](rng)
    return rng, file.replace("\n", "\r\n") if seed % 4 == 0 else file


def words_of(text):
    return [x.span() for x in re.finditer(r"\S+", text)]


def babbling(rng):
    """A model whose output has little to do with its source."""

    def model(source):
        pieces = rng.choices([*SYNTAX, *source.split() * 8], k=rng.choice([0, 1, 2, 5, 20]))
        output = "".join(x + rng.choice(["", " "]) for x in pieces)
        sources = words_of(source)
        return output, [(rng.choice(sources), x) for x in words_of(output) if rng.random() < 0.8]

    return model


def careless(rng):
    """A model that is nearly right, but reorders, drops, repeats, garbles and invents a little."""

    def model(source):
        words = [(source[a:b].upper(), (a, b)) for a, b in words_of(source)]
        for _ in range(rng.choice([0, 1, 1, 2, 3])):
            figures = [i for i, (word, _) in enumerate(words) if re.search(r"\d", word)]
            at = rng.choice(figures if figures and rng.random() < 0.5 else range(len(words)))
            (word, span), extra = words[at], rng.choice(rng.choice([SYNTAX, HARMLESS]))
            words[at : at + 1] = rng.choice(
                [
                    [] if len(words) > 1 else [(word, span)],
                    [(word, span)] * 2,
                    [(word[:-1] or word, span)],
                    [(word + extra, span)],
                    [(extra + word, span)],
                    [(extra, None), (word, span)],
                    [(rng.choice(STAND_INS_AND_FIGURES), None), (word, span)],
                ]
            )
            words.insert(rng.randrange(len(words)), words.pop(rng.randrange(len(words))))
        output, links = "", []
        for word, span in words:
            links += [(span, (len(output), len(output) + len(word)))] * bool(span)
            output += word + " "
        return output.rstrip(" "), links

    return model


def digits(text):
    return Counter(re.findall(r"\d", re.sub(r"&#\w+;|\\u(?:00e9|2026|d83c|df89)", "", text)))


@pytest.mark.parametrize("model", [babbling, careless])
@pytest.mark.parametrize("name", FORMATS)
def test_structure_placeholders_and_figures_survive(name, model, scripted):
    kind, _, frame = FORMATS[name]
    sentences = kept = 0
    for seed in range(20):
        rng, file = sample(name, seed)
        reply = scripted(file, kind, model(rng))
        assert frame(reply.text) == frame(file), seed
        for sentence in reply.sentences:
            source = file[sentence.source.start : sentence.source.end]
            output = reply.text[sentence.target.start : sentence.target.end]
            assert output == sentence.result.hypotheses[0].text, seed
            # Words that have no place are put in again as they were, and the warning says which.
            assert digits(output) == digits(source) or "markup" in kinds(sentence.result), seed
            assert not digits(source) - digits(output), seed
        sentences, kept = sentences + len(reply.sentences), kept + kinds(reply).count("kept")
    assert kept < sentences * (0.3 if model is careless else 0.8)


@pytest.mark.parametrize("name", FORMATS)
def test_a_sound_output_is_never_given_up(name, scripted):
    kind, _, frame = FORMATS[name]
    for seed in range(10):
        _, file = sample(name, seed)
        reply = scripted(file, kind, swap_case)
        assert (kinds(reply), frame(reply.text)) == ([], frame(file)), seed
        assert "tHEN" in reply.text or "Then" not in file


@pytest.mark.parametrize("name", [name for name in FORMATS if "xliff" not in name])
def test_a_model_that_copies_gives_the_file_back(name, translate):
    for seed in range(20):
        _, file = sample(name, seed)
        copy = translate(file, FORMATS[name][0], str)
        if name == "po":  # It now has each source as its own translation.
            messages = [x for x in read_po(copy.splitlines()) if x.id]
            assert [x.string for x in messages] == [x.id for x in messages], seed
            copy = re.sub(r'(?m)^(msgstr\S* )"Then.*?"(?=\r?\n(?!"))', r'\1""', copy, flags=re.S)
        assert copy == file, seed
