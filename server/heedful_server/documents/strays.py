"""A second try for a document's sentence whose output has strayed from it.

Some short sentences set a small model reciting its training data: t5-small answers "Bus 12 was
late." with a hotel review. In a long document nobody would notice. Lost figures give it away in any
language, and the same sentence after a dash, as a line of dialogue, usually comes out right.
"""

import re

from heedful.v1 import inference_pb2 as pb

DASH = "- "

_FIGURE = re.compile(r"\d+")
_ECHO = re.compile(r"[-–—]\s+")


def figures(text: str) -> set[str]:
    return set(_FIGURE.findall(text))


def keeps_a_figure(source: str, result: pb.Result) -> bool:
    """One is enough, since a good translation may spell out or convert the others."""
    return not figures(source).isdisjoint(figures(result.hypotheses[0].text))


def drop_dash(result: pb.Result) -> None:
    """Takes the dash off each output's text. Its tokens stay, like special ones, with no span."""
    for output in result.hypotheses:
        if not (echo := _ECHO.match(output.text)):
            continue
        cut, links = echo.end(), output.alignment.links
        output.text = output.text[cut:]
        for link in [link for link in links if link.target.start < cut]:
            links.remove(link)
        for span in (*output.spans, *(link.target for link in links)):
            if span.start < cut:
                span.Clear()
            else:
                span.start -= cut
                span.end -= cut
