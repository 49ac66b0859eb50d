"""Seeded files in each format, and what another parser finds in them besides their prose."""

import json
import re
import subprocess
from collections import Counter
from html.parser import HTMLParser
from xml.etree import ElementTree

from markdown_it import MarkdownIt

WORDS = re.split(
    " ", "the old bridge is closed until Monday and we will send your file to café staff"
)


def words(rng, most=5):
    return " ".join(rng.choices(WORDS, k=rng.randint(1, most)))


def prose(rng, pairs=(), atoms=()):
    """Sentences, with these around some of their words and among them."""

    def phrase(pairs):
        kind = rng.random()
        if pairs and kind < 0.3:
            start, end = pair = rng.choice(pairs)
            inner = phrase([x for x in pairs if x != pair])
            return f"{start}{words(rng)} {inner} {words(rng, 1)}{end}"
        return rng.choice(atoms) if atoms and kind < 0.5 else words(rng)

    def sentence():
        middle = " ".join(phrase(pairs) for _ in range(rng.randint(1, 4)))
        return f"Then {middle} today{rng.choice('.!?')}"

    return " ".join(sentence() for _ in range(rng.randint(1, 3)))


def document(rng, block, joint="\n"):
    return joint.join(block(n) for n in range(1, rng.randint(2, 7)))


def html(rng):
    pairs = [("<b>", "</b>"), ('<a href="/a?b=1&amp;c" title="Go there">', "</a>")]
    pairs += [("<EM class=x>", "</EM>"), ('<span translate="no">', "</span>")]
    atoms = ["<br>", "<img src=a.png alt='An old map'>", "<code>a &lt; b</code>", "&amp;", "&#233;"]
    atoms += ["<!-- a note -->", "{{ user }}", "🎉", "\n  "]
    frames = ["<p>{}</p>", "<ul><li>{}<li>More</ul>", "<table><tr><td>{}</td></tr></table>", "{}"]
    frames += ["<pre>if a < b:\n  stop()</pre>{}", "<script>a = '<b>';</script><h1>{}</h1>"]
    return document(rng, lambda _: rng.choice(frames).format(prose(rng, pairs, atoms)))


def xml(rng):
    pairs = [("<term>", "</term>"), ('<xref href="a&amp;b">', "</xref>"), ("<ph>", "</ph>")]
    atoms = ['<ref id="1"/>', "<codeph>a &lt; b</codeph>", "&amp;", "&#xe9;", "<?mark 1?>", "%s"]
    frames = [
        "<p>{}</p>",
        '<step title="First step">{}</step>',
        "<a><![CDATA[Save all]]></a><p>{}</p>",
    ]
    body = document(rng, lambda _: rng.choice(frames).format(prose(rng, pairs, atoms)))
    encoding = rng.choice(["UTF-8", "ISO-8859-1"])
    return f'<?xml version="1.0" encoding="{encoding}"?>\n<doc>\n{body}\n</doc>\n'


def markdown(rng):
    pairs = [("**", "**"), ("_", "_"), ("[", '](/a_b "Go there")'), ("~~", "~~"), ("<b>", "</b>")]
    atoms = ["`a * b`", "![An old map](a.png)", "<https://example.org>", "\\*"]
    atoms += ["&amp;", "[the guide]", "🎉"]
    frames = ["{}", "# {}", "- {}\n- More", "1. {}\n   It goes on.", "> {}\nand so on", "{}\n==="]
    frames += ["| Name | Use |\n| --- | --- |\n| {} | Rare |", "```sh\nrun the file\n```\n{}"]
    body = document(rng, lambda _: rng.choice(frames).format(prose(rng, pairs, atoms)), "\n\n")
    return f"{body}\n\n[the guide]: https://example.org/guide\n"


def cues(rng, point, pairs, atoms):
    def cue(number):
        timing = f"00:00:0{number}{point}000 --> 00:00:0{number}{point}900"
        first = rng.choice(["", "- ", "where are\n"])
        return f"{number}\n{timing}\n{first}{prose(rng, pairs, atoms)}\n"

    return document(rng, cue)


def srt(rng):
    return cues(rng, ",", [("<i>", "</i>"), ('<font color="red">', "</font>")], ["{\\an8}", "♪"])


def vtt(rng):
    body = cues(rng, ".", [("<i>", "</i>"), ("<c.loud>", "</c>")], ["&amp;", "<00:00:01.500>"])
    return f"WEBVTT\n\nNOTE not for viewers\n\n{body}"


def po(rng):
    def entry(number):
        flag, atoms = rng.choice(
            [("c", ["%s", "%d", "%%"]), ("python", ["%(name)s"]), ("python-brace", ["{name}"])]
        )
        text = prose(rng, [('\\"', '\\"')], [*atoms, "\\n", '"\n"']) + rng.choice(["", "\\n"])
        head = f'#, {flag}-format\nmsgctxt "{number}"\nmsgid "{text}"\n'
        plural = f'msgid_plural "{text}"\nmsgstr[0] ""\nmsgstr[1] ""\n'
        return head + rng.choice(['msgstr ""\n', plural])

    header = "Language: de\\nContent-Type: text/plain; charset=UTF-8\\n"
    header += "Plural-Forms: nplurals=2; plural=n != 1;\\n"
    return f'msgid ""\nmsgstr "{header}"\n\n{document(rng, entry)}'


def strings(rng):
    def value(depth):
        if depth and rng.random() < 0.5:
            values = [value(depth - 1) for _ in range(3)]
            return rng.choice([values, {f"old key {n}": x for n, x in enumerate(values)}])
        text = prose(
            rng, [('"', '"'), ("<b>", "</b>")], ["{count}", "{{name}}", "%1$s", "\n", "🎉"]
        )
        return rng.choice([text, text, text, 1.5, None, ""])

    table = {"title": "Your files", "all": value(2)}
    return json.dumps(table, indent=rng.choice([None, 2]), ensure_ascii=rng.random() < 0.5)


def text(rng):
    atoms = ["{name}", "%(folder)s", "$amount", "https://example.org/a?b=c", "~/notes.txt", "🎉"]
    frames = ["{}", "- {}\n- More", "Name\t{}\nUse\tRare"]
    return document(rng, lambda _: rng.choice(frames).format(prose(rng, (), atoms)), "\n\n")


class _Tags(HTMLParser):
    """Counts each tag with the names and the addresses in it, and all that is in code."""

    def __init__(self, page):
        super().__init__()
        self.found, self.open = Counter(), []
        self.feed(page)
        self.close()

    def handle_starttag(self, tag, attrs):
        self.found[tag, *((x, x in ("alt", "title") or y) for x, y in attrs)] += 1
        self.open += [tag] * (tag not in ("br", "img", "li"))

    def handle_endtag(self, tag):
        assert tag in ("br", "img", "li") or self.open.pop() == tag

    def handle_data(self, data):
        self.found[data] += bool({"code", "pre", "script"} & {*self.open})

    def handle_comment(self, data):
        self.found[data] += 1


def html_frame(page):
    return +_Tags(page).found


def xml_frame(file):
    root = ElementTree.fromstring(file.encode("latin-1" if "8859" in file else "utf-8"))
    return Counter((x.tag, x.get("href"), *x.attrib) for x in root.iter())


def markdown_frame(file):
    file = re.sub(r'<a id="[\w-]+"></a>', "", file)  # a heading's old anchors
    return html_frame(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(file))


def cues_frame(file):
    blocks = [block.splitlines() for block in re.split(r"\r?\n\r?\n", file.strip())]
    assert all(len(lines) > 2 for lines in blocks if lines[0].isdigit())
    return [
        (lines[:2], sorted(re.findall(r"<[\w/][^>]*>|-->|\{\\", "\n".join(lines))))
        for lines in blocks
    ]


def po_frame(file):
    check = ["msgfmt", "--check", "--use-fuzzy", "--output-file=/dev/null", "-"]
    run = subprocess.run(check, input=file, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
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


FORMATS = {
    "text": (text, text_frame),
    "html": (html, html_frame),
    "xml": (xml, xml_frame),
    "markdown": (markdown, markdown_frame),
    "srt": (srt, cues_frame),
    "vtt": (vtt, cues_frame),
    "po": (po, po_frame),
    "json": (strings, json_frame),
}
