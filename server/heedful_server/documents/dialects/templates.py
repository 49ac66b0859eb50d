"""Template languages, whose tags may stand anywhere, even inside those of another format."""

from heedful_server.documents.dialects.dialect import BOUNDS, Dialect, balanced, compiled, marked
from heedful_server.documents.marks import GAP
from heedful_server.documents.steps import Steps
from heedful_server.documents.traced import Traced

_STRING = rf""""[^"{{}}`\n{BOUNDS}]*+"|'[^'{{}}`\n{BOUNDS}]*+'"""


def _until(end: str, again: str) -> str:
    """A tag ends before the next of its kind begins, which keeps the search linear."""
    return rf"(?:{_STRING}|(?!{end}|{again}|</\w|\n[ \t\r]*\n)[^`{BOUNDS}])*+{end}"


_BRACES, _LOGIC = _until(r"\}\}\}?", r"\{\{"), _until(r"%\}", r"\{%")
_SHORTCODE, _NOTE = _until(r"[>%]\}\}", r"\{\{[<%]"), _until(r"\#\}", r"\{\#")
_CODE_BLOCK = r"(?<listing>highlight|comment|mermaid|javascript|stylesheet|schema|style)\b"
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
# A string may have the ?> that would end the code, but a comment may not.
_PHP = rf"(?://(?:(?!\?>)[^\n{BOUNDS}])*+|{_STRING}|(?!\?>)[^{BOUNDS}])*+"
_BLADE = "if|elseif|unless|isset|empty|foreach|forelse|for|while|switch|case|can|auth|guest|section"
_BLADE += "|extends|include|yield|push|stack|component|slot|error|method|lang|json|vite|props"
SCRIPTS = Dialect(
    rf"""<\?(?:=|php\s++(?:echo|print|_e|esc_\w+_e)\b){_PHP}\?>
    | (?<gap> <\?(?:php\b|=|\s){_PHP}(?:\?>|\Z) )
    # Laravel's Blade
    | (?<![\w@])(?<gap>@php\b(?:(?!@php|@endphp)[^{BOUNDS}])*+@endphp
        | @(?:{_BLADE})\ ?{balanced("()", f"[^(){BOUNDS}]++")}
        | @(?:else|csrf|end(?:{_BLADE}))\b)"""
)


def masked(file: Traced, *dialects: Dialect) -> Steps[Traced]:
    """With one mark for each tag, so that the file's own format can be parsed around them."""
    matches = compiled(dialects).finditer(file.text, concurrent=True)
    return marked(file, matches, pair=(GAP, GAP))
