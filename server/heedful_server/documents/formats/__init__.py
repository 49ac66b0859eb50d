"""Each format is a function from a file to its segments."""

from collections.abc import Callable

from heedful.v1 import inference_pb2 as pb
from heedful_model.decoding.options import invalid_option
from heedful_server.documents.formats import html, json, markdown, po, subtitles, text, xml
from heedful_server.documents.segments import KEPT, MARK, Reading
from heedful_server.documents.traced import Traced
from heedful_server.frontend.languages import output_language
from heedful_server.frontend.models import ServedModel


def read_file(served: ServedModel, request: pb.GenerateDocumentRequest) -> Reading:
    readers: dict[int, Callable[[Traced], Reading]] = {
        pb.FORMAT_UNSPECIFIED: text.read,
        pb.FORMAT_TEXT: text.read,
        pb.FORMAT_HTML: html.read,
        pb.FORMAT_XML: xml.read,
        pb.FORMAT_MARKDOWN: markdown.read,
        pb.FORMAT_SRT: subtitles.read_srt,
        pb.FORMAT_VTT: subtitles.read_vtt,
        pb.FORMAT_PO: lambda file: po.read(file, output_language(served, request.input)),
        pb.FORMAT_JSON: json.read,
    }
    if request.format not in readers:
        raise invalid_option(f"format is {request.format}, which is not a value of Format")
    if request.split == pb.SPLIT_PARTS and request.format > pb.FORMAT_TEXT:
        raise invalid_option("split is parts, which have no place for markup; set format to text")
    file = Traced.of(MARK.sub(KEPT, request.text))
    return readers[request.format](file[file.text.startswith("\ufeff") :])
