"""The settings with which a site generator's page begins, in Markdown or in HTML."""

import re
from collections.abc import Generator

from heedful_server.documents.languages import Languages
from heedful_server.documents.segments import Rewrite
from heedful_server.documents.traced import Traced

_FRONT_MATTER = re.compile(
    r"\s*+(?:---[ \t]*\r?\n(?![ \t]*\r?\n).*?^(?:---|\.\.\.)"  # YAML
    r"|\+\+\+[ \t]*\r?\n.*?^\+\+\+)[ \t]*\r?$"  # TOML
    r"|[Tt]itle:[^\n]*+(?:\n(?:\w++:|[ ]{4})[^\n]*+)++",  # Pelican's and MultiMarkdown's
    re.DOTALL | re.MULTILINE,
)
_LANGUAGE = re.compile(
    r"""^(?:lang|language|locale) *[:=] *["']?([\w-]+)["']? *\r?$""", re.MULTILINE | re.IGNORECASE
)


def body_of(file: Traced, languages: Languages) -> Generator[Rewrite, None, Traced]:
    """What follows any front matter, of which only the language changes."""
    if not (found := _FRONT_MATTER.match(file.text)):
        return file
    for named in _LANGUAGE.finditer(found[0]):
        if languages.is_outdated(named[1]):
            yield Rewrite(file.locate(*named.span(1)), [languages.target])
    return file[found.end() :]
