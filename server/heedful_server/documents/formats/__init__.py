"""Each format is a function from a file to its segments."""

from collections.abc import Callable

from heedful.v1 import inference_pb2 as pb
from heedful_model.decoding.options import invalid_option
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

READERS: dict[int, Callable[[Traced, Languages], Reading]] = {
    pb.FORMAT_TEXT: text.read,
    pb.FORMAT_HTML: html.read,
    pb.FORMAT_XML: xml.read,
    pb.FORMAT_MARKDOWN: markdown.read,
    pb.FORMAT_SRT: subtitles.read_srt,
    pb.FORMAT_VTT: subtitles.read_vtt,
    pb.FORMAT_PO: po.read,
    pb.FORMAT_JSON: json.read,
    pb.FORMAT_XLIFF: xliff.read,
    pb.FORMAT_ANDROID: android.read,
}


def format_of(request: pb.GenerateDocumentRequest, file: str) -> pb.Format.ValueType:
    """As it was given, or more exactly."""
    given = request.format or pb.FORMAT_TEXT
    if given not in READERS:
        raise invalid_option(f"format is {given}, which is not a value of Format")
    if request.split == pb.SPLIT_PARTS and given != pb.FORMAT_TEXT:
        raise invalid_option("split is parts, which have no place for markup; set format to text")
    if given == pb.FORMAT_XML and root_name(file) == "xliff":
        return pb.FORMAT_XLIFF
    return pb.FORMAT_ANDROID if given == pb.FORMAT_XML and android.is_android(file) else given
