"""Sentences that span cues."""

import pytest

from tests.server.documents.support import kinds


def srt(*texts, pause=0):
    def timing(n):
        return f"00:00:{n * (1 + pause):02},000 --> 00:00:{n * (1 + pause) + 1:02},000"

    return "\n".join(f"{n + 1}\n{timing(n)}\n{text}\n" for n, text in enumerate(texts))


def test_a_sentence_is_translated_whole_and_shared_between_its_cues(german):
    file = srt("I told my sister that we would", "pick her up at the station.")
    expected = srt("Ich sagte meiner Schwester, wir würden", "sie am Bahnhof abholen.")
    assert german(file, format="srt").text == expected


@pytest.mark.parametrize(
    ("texts", "pause", "sentences"),
    [
        (["We go\nat dawn,", "when it\nis light."], 0, ["We go at dawn, when it is light."]),
        (["<i>We go</i>", "<i>at dawn.</i>"], 0, ["We go at dawn."]),
        (["We go...", "...at dawn. So", "sleep."], 0, ["We go at dawn.", "So sleep."]),
        (["We went to see", "Maria there."], 0, ["We went to see Maria there."]),
        (["I told Mr.", "Smith so."], 0, ["I told Mr. Smith so."]),
        (["I told my friend John", "I was late."], 0, ["I told my friend John I was late."]),
        (["- We go", "- at dawn."], 0, ["We go at dawn."]),
        (["We go\\Nat dawn."], 0, ["We go at dawn."]),
        (["Meet at\n\n10:30:15 sharp."], 0, ["Meet at 10:30:15 sharp."]),
        (["Chapter One", "It was night."], 0, ["Chapter One", "It was night."]),
        (["We go", "at dawn."], 9, ["We go", "at dawn."]),
        (["We go", "- To bed?"], 0, ["We go", "To bed?"]),
        (["<i>We go</i>", "at dawn."], 0, ["We go", "at dawn."]),
        (["we go\nat dawn", "at dawn\nand so"], 0, ["we go at dawn", "at dawn and so"]),
        (["We go.\n\nSleep now.", "Yes."], 0, ["We go.", "Sleep now.", "Yes."]),
        (["\nWe go\n\nat dawn.", "Yes."], 0, ["We go at dawn.", "Yes."]),
    ],
)
def test_a_cue_joins_the_last_only_if_it_goes_on_from_it(texts, pause, sentences, scripted):
    read = []
    reply = scripted(srt(*texts, pause=pause), "srt", lambda x: read.append(x) or x.upper())
    assert read == sentences
    raised = [text.upper().replace("I>", "i>") for text in texts]
    assert (reply.text, kinds(reply)) == (srt(*raised, pause=pause), [])


def test_no_cue_is_left_empty(scripted):
    reply = scripted(srt("Thank you,", "very much."), "srt", lambda _: "Danke")
    assert (reply.text, kinds(reply)) == (srt("Danke", "Danke"), ["markup"])


def test_webvtt_names_its_new_language(translate):
    file = "WEBVTT\nKind: captions\nLanguage: {}\n\n00:01.000 --> 00:02.000\n{}\n"
    assert translate(file.format("en", "Go."), "vtt") == file.format("de", "GO.")
