"""Template languages, whose tags may stand anywhere, even inside those of another format."""

from heedful_server.documents.dialects.dialect import BOUNDS, Dialect, compiled, marked
from heedful_server.documents.marks import GAP
from heedful_server.documents.steps import Steps
from heedful_server.documents.traced import Traced


def _until(end: str, again: str) -> str:
    """A tag ends before the next of its kind begins, which keeps the search linear."""
    return rf"(?:(?!{end}|{again}|</\w|\n[ \t\r]*\n)[^`{BOUNDS}])*+{end}"


_BRACES, _LOGIC = _until(r"\}\}\}?", r"\{\{"), _until(r"%\}", r"\{%")
_SHORTCODE, _NOTE = _until(r"[>%]\}\}", r"\{\{[<%]"), _until(r"\#\}", r"\{\#")
_CODE_BLOCK = r"(?<listing>highlight|comment|mermaid)\b"
_KEYWORD = r"(?:else|end|if|range|with|define|block)\b"

# A tag that writes a value is a word of its sentence. One that holds logic ends the sentence.
TEMPLATES = Dialect(
    rf"""
    (?<gap> \{{(?:%-?|\{{[<%])\s*+{_CODE_BLOCK}(?:(?!\{{(?:%|\{{[<%])|```).)*+
        \{{(?:%-?\s*+end|\{{[<%]\s*+/\s*+)\g<listing>\s*+(?:-?%\}}|[>%]\}}\}}) )
    # Hugo
    | \{{\{{[<%]\s*+(?<gap>(?<closes>/))?\s*+(?<name>[\w/.-]*+){_SHORTCODE}
    # Jinja, Liquid, Handlebars and Go
    | (?<gap> \{{%{_LOGIC} | \{{\#\s{_NOTE} | \{{\{{-?\s*+(?:[\#/^!]|{_KEYWORD}){_BRACES} )
    | \{{\{{{_BRACES}
    # ERB, EJS and JSP
    | <%[=-]{_until("%>", "<%")} | (?<gap> <%{_until("%>", "<%")} )
    """
)
_PHP = rf"(?:(?!\?>)[^{BOUNDS}])*+"
SCRIPTS = Dialect(
    rf"""<\?(?:=|php\s++(?:echo|print|_e|esc_\w+_e)\b){_PHP}\?>
    | (?<gap> <\?(?:php\b|=|\s){_PHP}(?:\?>|\Z) )"""
)


def masked(file: Traced, *dialects: Dialect) -> Steps[Traced]:
    """With one mark for each tag, so that the file's own format can be parsed around them."""
    matches = compiled(dialects).finditer(file.text, concurrent=True)
    return marked(file, matches, pair=(GAP, GAP))
