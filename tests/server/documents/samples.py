"""Seeded files in each format, each with the judge of its structure."""

import json
import re

from tests.server.documents import judges

FIGURES = "12250", "213", "7.25", "1,287", "X1"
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
        if kind > 0.85:
            return f"{words(rng, 1)} {rng.choice(FIGURES)} {words(rng, 1)}"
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
    atoms += ["<!-- a note -->", "{{ user }}", "🎉", "\n  ", "<?php echo $a->b; ?>"]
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
        first, last = rng.choice(["", "- ", "where are\n"]), rng.choice(["", " And so we,"])
        return f"{number}\n{timing}\n{first}{prose(rng, pairs, atoms)}{last}\n"

    return document(rng, cue)


def srt(rng):
    return cues(rng, ",", [("<i>", "</i>"), ('<font color="red">', "</font>")], ["{\\an8}", "♪"])


def vtt(rng):
    body = cues(rng, ".", [("<i>", "</i>"), ("<c.loud>", "</c>")], ["&amp;", "<00:00:01.500>"])
    return f"WEBVTT\n\nNOTE not for viewers\n\n{body}"


def po(rng):
    def entry(number):
        flag, atoms = rng.choice(
            [
                ("c", ["%s", "%d", "%%"]),
                ("python", ["%(name)s"]),
                ("python-brace", ["{name}", "{{"]),
                ("java", ["{0}", "it''s {1}"]),
            ]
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


def mkdocs(rng):
    pairs = [("**", "**"), ("[", "](a.md){ .wide }"), ("[", "](#the-top)")]
    frames = ["{}", "## {}", '!!! note "Read this"\n\n    {}', '=== "One way"\n\n    - {}']
    frames += ["??? tip\n    {}", "Term\n:   {}"]
    body = document(rng, lambda _: rng.choice(frames).format(prose(rng, pairs, ["`a`"])), "\n\n")
    return f"# The top\n\n{body}\n"


def xliff(rng):
    pairs = [
        ('<g id="1">', "</g>"),
        ('<bpt id="2">&lt;b&gt;</bpt>', '<ept id="2">&lt;/b&gt;</ept>'),
    ]
    atoms = ['<x id="3"/>', '<ph id="4">{name}</ph>', "%1$s", "&amp;", '<x id="5" ctype="lb"/>']
    targets = ["", "<target/>", '<target state="new"></target>']
    unit = '<trans-unit id="{}"><source>{}</source>{}</trans-unit>'
    body = document(rng, lambda n: unit.format(n, prose(rng, pairs, atoms), rng.choice(targets)))
    return (
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2"><file original="a"'
        f' datatype="xml" source-language="en"><body>\n{body}\n</body></file></xliff>'
    )


def xliff_2(rng):
    pairs = [('<pc id="1">', "</pc>"), ('<sc id="2"/>', '<ec startRef="2"/>')]
    unit = '<unit id="{}"><segment><source>{}</source></segment></unit>'
    body = document(rng, lambda n: unit.format(n, prose(rng, pairs, ['<ph id="3"/>', "{name}"])))
    return (
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en">'
        f'<file id="f">\n{body}\n</file></xliff>'
    )


def android(rng):
    def string(number):
        atoms = [
            "it\\'s",
            "\\n",
            "\\u2026",
            "&amp;",
            *rng.choice([[], ["%1$s", "%2$d", "%1$s %%"]]),
        ]
        text = prose(rng, [("<b>", "</b>"), ('\\"', '\\"')], atoms)
        text = rng.choice([text, text, f'"{prose(rng)} it\'s "', "@string/s0", f"{text}\\u0020"])
        return f'<string name="s{number}">{text}</string>'

    return (
        f'<resources>\n<string name="s0">Settings</string>\n{document(rng, string)}\n</resources>'
    )


def text(rng):
    atoms = ["{name}", "%(folder)s", "$amount", "https://example.org/a?b=c", "~/notes.txt", "🎉"]
    frames = ["{}", "- {}\n- More", "Name\t{}\nUse\tRare"]
    return document(rng, lambda _: rng.choice(frames).format(prose(rng, (), atoms)), "\n\n")


# By a name: the format, a maker of files, and their judge.
FORMATS = {
    "text": ("text", text, judges.text_frame),
    "html": ("html", html, judges.html_frame),
    "xml": ("xml", xml, judges.xml_frame),
    "markdown": ("markdown", markdown, judges.markdown_frame),
    "mkdocs": ("markdown", mkdocs, judges.mkdocs_frame),
    "srt": ("srt", srt, judges.cues_frame),
    "vtt": ("vtt", vtt, judges.cues_frame),
    "po": ("po", po, judges.po_frame),
    "json": ("json", strings, judges.json_frame),
    "xliff": ("xliff", xliff, judges.xliff_frame),
    "xliff 2": ("xliff", xliff_2, judges.xliff_frame),
    "android": ("android", android, judges.android_frame),
}
