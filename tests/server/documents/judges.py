"""What other people's parsers find in a file besides its prose. Each fails on a broken one."""

import json
import re
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

from markdown import Markdown
from markdown_it import MarkdownIt
from translate.storage import xliff, xliff2

from tests.programs import missing, program, run

_UNCLOSED = "br", "img", "input", "li"


class _Tags(HTMLParser):
    """Counts each tag with the names and the addresses in it, and all that is in code."""

    def __init__(self, page):
        super().__init__()
        self.found, self.open = Counter(), []
        self.feed(page)
        self.close()

    def handle_starttag(self, tag, attrs):
        self.found[tag, *((x, x in ("alt", "title") or y) for x, y in attrs)] += 1
        self.open += [tag] * (tag not in _UNCLOSED)

    def handle_endtag(self, tag):
        assert tag in _UNCLOSED or self.open.pop() == tag

    def handle_data(self, data):
        self.found[data] += bool({"code", "pre", "script"} & {*self.open})

    def handle_comment(self, data):
        self.found[data] += 1


def html_frame(page):
    return +_Tags(re.sub(r"<\?php (.*?)\?>", r"<!--\1-->", page)).found


def xml_frame(file):
    root = ElementTree.fromstring(file.encode("latin-1" if "8859" in file else "utf-8"))
    return Counter((x.tag, x.get("href"), *{*x.attrib} - {"formatted"}) for x in root.iter())


def markdown_frame(file):
    file = re.sub(r'<a id="[\w-]+"></a>', "", file)  # a heading's old anchors
    return html_frame(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(file))


def mkdocs_page(file):
    extensions = ["admonition", "attr_list", "def_list", "toc", "pymdownx.details"]
    return Markdown(extensions=[*extensions, "pymdownx.superfences", "pymdownx.tabbed"]).convert(
        file
    )


def mkdocs_frame(file):
    """Ids are left out, since a heading gains one. Each link must still find its own."""
    page = mkdocs_page(file)
    assert set(re.findall('href="#([^"]+)"', page)) <= set(re.findall(' id="([^"]+)"', page))
    return html_frame(re.sub(r'<a id="[^"]+"></a>| id="[^"]+"', "", page))


def xliff_units(file):
    version = xliff2.Xliff2File if "document:2" in file else xliff.xlifffile
    return version.parsestring(file.encode()).units


def xliff_frame(file):
    """Each source whole, and the codes and placeholders of its target if it has one."""

    def codes(text):
        inside = [(x.getparent().get("id"), x.tag, *x.items(), x.text) for x in text.iter()][1:]
        found = [x if x[1].endswith(("pt", "ph")) else x[:-1] for x in inside]
        return Counter(
            found
            + re.findall(
                r"%\d\$s|%[a-z](?![A-Za-z])|\{\w+\}", "".join(text.itertext()).replace("%%", "")
            )
        )

    pairs = [
        (x.xmlelement.find(".//{*}source"), x.xmlelement.find(".//{*}target"))
        for x in xliff_units(file)
    ]
    return [
        (
            [*source.itertext()],
            codes(source if target is None or not (len(target) or target.text) else target),
        )
        for source, target in pairs
    ]


def android_values(file):
    """By name, each string as an app would get it, once aapt has compiled the file."""
    framework = Path("/usr/share/android-framework-res/framework-res.apk")
    program("aapt", "install aapt")
    if not framework.exists():
        missing("no Android framework: install android-framework-res")
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "res/values").mkdir(parents=True)
        (folder / "res/values/strings.xml").write_text(file)
        (folder / "AndroidManifest.xml").write_text('<manifest package="org.example"/>')
        flags = "-M", "AndroidManifest.xml", "-S", "res", "-I", framework, "-F", "app.apk"
        run("aapt", "package", *flags, cwd=folder)
        run("aapt2", "compile", "res/values/strings.xml", "-o", ".", cwd=folder)
        table = run("aapt", "dump", "--values", "resources", "app.apk", cwd=folder)
    found = re.findall(
        r':string/(\w+): t=0x\w+ d=(0x\w+).*\n(?:\s+\(string\d+\) "(.*)"$)?', table, re.M
    )
    return {name: text or f"reference {data}" for name, data, text in found}


def android_frame(file):
    def frame(text):
        arguments = sorted(re.findall(r"%\d\$.", text))
        assert not arguments or "%" not in re.sub(r"%\d\$.|%%", "", text)  # or String.format throws
        lines = text.replace("\\\\", "").count("\\n")
        return text if text.startswith("reference") else (arguments, lines, text.endswith(" "))

    return {name: frame(text) for name, text in android_values(file).items()}, xml_frame(file)


def cues_frame(file):
    """A tag may move to another cue with its words, but each cue closes what it opens."""
    blocks = [block.splitlines() for block in re.split(r"\r?\n\r?\n", file.strip())]
    for lines in (lines for lines in blocks if lines[0].isdigit()):
        text = "".join(lines[2:])
        assert re.sub("<.*?>", "", text).strip()
        assert sorted(re.findall("<([a-z]+)", text)) == sorted(re.findall("</([a-z]+)", text))
    return [lines[:2] for lines in blocks], Counter(re.findall(r"<[\w/][^>]*>|-->|\{\\", file))


def po_frame(file):
    run("msgfmt", "--check", "--use-fuzzy", "--output-file=/dev/null", "-", input=file)
    return re.findall(r"^(?:#|msgctxt|msgid).*", file.replace(" fuzzy,", ""), re.MULTILINE)


def json_frame(file):
    def frame(value):
        if isinstance(value, dict):
            return [(key, frame(x)) for key, x in value.items()]
        if isinstance(value, str):
            return sorted(re.findall(r"\{+\w*\}*|%1\$s|🎉", value))
        return [*map(frame, value)] if isinstance(value, list) else value

    return frame(json.loads(file))


def text_frame(file):
    kept = r"\{name\}|%\(folder\)s|\$amount|https://example.org/a\?b=c|~/notes.txt|🎉|\t"
    return [sorted(re.findall(kept, line)) for line in file.splitlines()]
