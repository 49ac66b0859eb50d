"""`heedful generate --document`: the whole input in one call."""

import io
from typing import Any

from heedful.cli import reading
from heedful.cli.report import Report
from heedful.cli.writing import note
from heedful.client import Client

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
    if isinstance(source, str):  # The output copies this line end.
        text = source if source.endswith("\n") else source + "\n"
    else:
        if source.isatty():
            note("Type the document. Ctrl-D ends.")
        text = reading.whole(source.read(), encoding)
    document = client.generate_document(text, **options)
    report.add(document, text=document.text, source=text)
    if not options["split"] and len(document.sentences) > 1 and document.task == "summarize":
        note(_BY_SENTENCE)
