"""A mark is one of Unicode's noncharacters, traced to the part of the file that it stands for."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from heedful_model.tokenizer.codec import Span
from heedful_server.documents.traced import Traced

# The model does not see these.
OPEN, CLOSE = "\ufdd0", "\ufdd1"  # They nest, though a pair may reach beyond its segment.
POINT = "\ufdd2"  # between words, as an image or an emoji is
BREAK = "\ufdd3"  # a line's end in mid-sentence, which an output gets if it has a space to spare
CUE = "\ufdd4"  # a subtitle's end in mid-sentence, which must have words on both sides
MNEMONIC = "\ufdd5"  # before the letter that chooses an item of a menu
GAP = "\ufdd6"  # No sentence crosses it.
# For these it sees a stand-in.
KEPT = "\ufdd7"
ORDERED = "\ufdd8"  # such as %s, whose meaning is its order among others
FOREIGN = "\ufdd9"  # words that the vocabulary lacks

UNSEEN = OPEN + CLOSE + POINT + BREAK + CUE + MNEMONIC + GAP
SEEN = KEPT + ORDERED + FOREIGN
MARK = re.compile(f"[{UNSEEN}{SEEN}]")


class Tag(NamedTuple):
    """Markup that may have a partner. One with no name has none."""

    name: str
    closes: bool
    text: str = ""


def mark_at(mark: str, place: Span) -> Traced:
    return Traced(mark, [place[0]], [place[1]])


def decoded(text: str) -> str:
    """What an entity or an escape stands for in a segment: its one character, or else a mark."""
    if len(text) != 1 or MARK.match(text):
        return KEPT
    return KEPT if unicodedata.category(text) in ("Cc", "Cs") and not text.isspace() else text


def unmarked(text: str, places: Iterable[Span], file: Traced) -> str:
    """With each mark replaced by what the file has at the next of `places`."""
    originals = (file.at(place).text for place in places)
    return MARK.sub(lambda _: next(originals), text)


def partners(tags: Iterable[Tag]) -> Iterator[tuple[int, int]]:
    """The indices of each pair that nests. Tags named OPEN are a pair that no other may cross."""
    levels: list[tuple[list[tuple[str, int]], Counter[str]]] = [([], Counter())]
    for index, (name, closes, _) in enumerate(tags):
        stack, counts = levels[-1]
        if name == OPEN:
            levels[len(levels) - closes :] = [] if closes and len(levels) > 1 else [([], Counter())]
        elif name and not closes:
            stack.append((name, index))
            counts[name] += 1
        elif counts[name]:
            while stack[-1][0] != name:
                counts[stack.pop()[0]] -= 1
            counts[name] -= 1
            yield stack.pop()[1], index


def nesting(tags: list[Tag]) -> Counter[tuple[int, str, str]]:
    """Each tag with the one that it is inside. A translation may reorder siblings, and no more.

    A tag whose partner is not among these divides them, and each is counted on its own side.
    """
    ends = dict(partners(tags))
    found, parents, side = Counter[tuple[int, str, str]](), [(-1, "")], 0
    for index, tag in enumerate(tags):
        found[side, parents[-1][1], tag.text] += 1
        if index == parents[-1][0]:
            parents.pop()
        elif index in ends:
            parents.append((ends[index], tag.text))
        elif tag.name:
            side += 1
    return found
