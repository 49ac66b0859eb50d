"""Each format is a function from a file to its segments."""

from collections.abc import Callable

from heedful_server.documents.formats import (
    android,
    html,
    json,
    po,
    subtitles,
    text,
    xliff,
    xml,
)
from heedful_server.documents.formats.markdown import reader as markdown
from heedful_server.documents.formats.xml_tokens import root_name
from heedful_server.documents.languages import Languages
from heedful_server.documents.segments import Reading
from heedful_server.documents.traced import Traced

READERS: dict[str, Callable[[Traced, Languages], Reading]] = {
    "text": text.read,
    "html": html.read,
    "xml": xml.read,
    "markdown": markdown.read,
    "srt": subtitles.read_srt,
    "vtt": subtitles.read_vtt,
    "po": po.read,
    "json": json.read,
    "xliff": xliff.read,
    "android": android.read,
}


def format_of(given: str, file: str) -> str:
    """As it was given, or more exactly."""
    if given == "xml" and root_name(file) == "xliff":
        return "xliff"
    return "android" if given == "xml" and android.is_android(file) else given
