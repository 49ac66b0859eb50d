"""What a file's extension says of its format, for the command and the playground alike."""

# The extensions of each format, with the usual one first.
EXTENSIONS = {
    "text": ("txt",),
    "markdown": ("md", "markdown", "mdx", "mdown", "qmd", "rmd"),
    "html": ("html", "htm", "xhtml"),
    "xml": ("xml", "dita", "ditamap"),
    "android": ("xml",),  # The server knows it by its root element.
    "xliff": ("xlf", "xliff"),
    "srt": ("srt",),
    "vtt": ("vtt",),
    "po": ("po", "pot"),
    "json": ("json", "arb", "resjson"),
}
TABLES = "csv", "tsv", "jsonl", "ndjson"

# By the way to make XLIFF or PO of them. Corpora are named for their languages, so .cs, .pl and
# the like are not here.
_OTHER_FORMATS = {
    "Translate Toolkit's prop2po": "properties strings",
    "Translate Toolkit's mozlang2po": "lang",
    "Translate Toolkit's tbx2po": "tbx",
    "Translate Toolkit's yaml2po": "yml yaml",
    "Translate Toolkit's toml2po": "toml",
    "Translate Toolkit's ini2po": "ini isl cfg conf",
    "Translate Toolkit's resx2po": "resx resw",
    "Translate Toolkit's rc2po": "rc",
    "Translate Toolkit's fluent2po": "ftl",
    "Translate Toolkit's php2po": "php",
    "Translate Toolkit's dtd2po": "dtd",
    "Translate Toolkit's sub2po": "ass ssa sub",
    "FFmpeg, which makes SRT of it, and then sub2po": "sbv smi lrc",
    "Translate Toolkit's ical2po": "ics",
    "Translate Toolkit's wxl2po": "wxl",
    "Translate Toolkit's odf2xliff": "odt ods odp",
    "Qt's lconvert, or xgettext if it is TypeScript": "ts",
    "Sphinx's gettext builder": "rst",
    "po4a": "adoc asciidoc tex latex texi texinfo pod org sgml",
    "Okapi's Tikal": "docx xlsx pptx idml epub rtf pdf mif tmx sdlxliff mqxliff ttml json5 jsonc"
    " mxliff dfxp",
    "its framework's extractor": "jinja j2 twig erb hbs phtml jsp aspx cshtml svelte astro",
    "Jupytext and po4a": "ipynb",
    "Xcode's Export Localizations": "xcstrings stringsdict storyboard xib plist",
    "itstool": "svg ui glade xaml docbook",
    "xgettext": "c cpp h java js jsx mjs tsx py rb go vue desktop lua sh",
}
CONVERTERS = {name: tool for tool, names in _OTHER_FORMATS.items() for name in names.split()}


def format_of(extension: str) -> str | None:
    """None for plain text, and for an extension that is not known."""
    found = (name for name, own in EXTENSIONS.items() if extension in own and name != "text")
    return next(found, None)
