"""`heedful generate --document`: the whole input in one call."""

import io
import re
from typing import Any

from heedful._shared.file_types import format_of
from heedful.cli import reading
from heedful.cli.report import Report
from heedful.cli.writing import note
from heedful.client import Client

_DECLARED_ENCODING = re.compile(
    r"""(<\?xml[^<>]*?encoding\s*=\s*["']|<meta\s[^<>]*?charset\s*=\s*["']?)[\w.-]+""",
    re.IGNORECASE,
)
_BY_SENTENCE = (
    "Warning: each sentence was summarised by itself, which is likely a mistake. To summarise the"
    " whole text, add --split parts."
)


def run_document(
    client: Client,
    source: str | io.BufferedReader,
    encoding: str | None,
    report: Report,
    options: dict[str, Any],
) -> None:
    mark = ""
    if isinstance(source, str):  # The output copies this line end.
        text = source if source.endswith("\n") else source + "\n"
    else:
        if source.isatty():
            note("Type the document. Ctrl-D ends.")
        if not options["format"] and options["split"] != "parts":  # Parts have no markup.
            options = options | {"format": format_of(reading.extension(source))}
        text, mark = _as_utf_8(source.read(), encoding, options["format"])
    document = client.generate_document(text, **options)
    report.add(document, text=mark + document.text, source=text)
    if not options["split"] and len(document.sentences) > 1 and document.task == "summarize":
        note(_BY_SENTENCE)


def _as_utf_8(data: bytes, encoding: str | None, format: str | None) -> tuple[str, str]:
    """The text, which declares no encoding that it has left, and the mark for its output.

    Browsers and video players may take a file with no byte-order mark for a legacy encoding.
    """
    text, mark = reading.whole(data, encoding), reading.mark_for(data, encoding)
    if mark and format in ("html", "xml", "xliff", "android"):
        head = _DECLARED_ENCODING.sub(_declare_utf_8, text[:2048])
        text = head + text[2048:]
    return text, mark if format in ("html", "srt") else ""


def _declare_utf_8(declared: re.Match[str]) -> str:
    return declared[0] if declared[0].lower().endswith("utf-8") else f"{declared[1]}UTF-8"
