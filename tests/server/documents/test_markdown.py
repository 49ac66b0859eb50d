"""Markdown's dialects and anchors, as a CommonMark renderer and Python-Markdown show them."""

import re

import pytest
from markdown_it import MarkdownIt

from tests.server.documents.judges import markdown_frame, mkdocs_frame, mkdocs_page
from tests.server.documents.support import kinds, with_prose_raised


@pytest.mark.parametrize(
    "file",
    [
        '«Read [the rules]»({{< ref "rules.md" >}}) «first».',
        "«See [this]»({{ site.url }}/a) «and [that]»({% link a b.md %}).",
        "{{< note >}}«Take care».{{< /note >}}",
        "{% highlight ruby %}\nputs the words\n\nagain\n{% endhighlight %}\n\n«Go on».",
        '=== "«On a phone»"\n\n    «Open the app».\n\n        make all\n',
        "!!! note\n\n    «Only the owner can».\n\n    ??? tip\n        «Close it».",
        '1. «Start»\n\n    !!! warning "«Take care»"\n        «It is hot».',
        "```\n!!! note\n\n    as it is\n```",
        "«Term»\n:   «Its meaning»\n\n*[HTML]: «The language»",
        "::: package.module\n    options:\n      heading level: two\n",
        ":::tip[«Good advice»]\n«Rest well».\n:::",
        "«A [button]»(a.md){ .wide } «is here».",
        "«See [the text]»[some.name] «for more».",
        "import {Steps} from './steps';\nexport const price = 12;\n\n«Go on».",
        "export default function A() {\n  const words = 1;\n\n  return the words;\n}\n\n«Go on».",
        "import Tabs from '@theme/Tabs';\n\nexport type Props = {name: string};\n\n«Go on».",
        "«The sum» \\(x + y\\) «is \\[small\\]».\n\n\\[\n\\text{area} = ab\n\\]",
        "«Now ^^add it^^ to a <- b».\n\n<<< @/the old file.js",
        "«Use this when you want to\nexport the customer's orders».",
        "«import the 'old' files first».",
        '<Tabs>\n    <Tab value="a" label="«One way»" onClick={() => go(1)}>\n'
        "        «Try *this*».\n    </Tab>\n</Tabs>",
        "<Chart\n  rows={[one, two]}\n\n  wide\n/>\n\n«It costs» {price * rate * days} «now».",
        '«Use the» <Link to="/a" style={{color: red}}>«new guide»</Link>.',
        "{/* not for readers */}\n\n«Go on».",
        "> <details>\n> <summary>«More»</summary>\n> «The file is large».\n> </details>",
        "> [!todo] «Later»\n> «Do it».",
        "«It is in column\n\\# of the table».",
        "«Each» `Client`s «own H»<sub>2</sub>O",
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_only_prose_changes(file, line_end, scripted):
    source, expected = with_prose_raised(file.replace("\n", line_end))
    reply = scripted(source, "markdown")
    assert (reply.text, kinds(reply)) == (expected, [])


@pytest.mark.parametrize(
    "start", ["#", "-", "+", ">", "1.", "===", ":", "!!! a", "|", "<p>", "~~~"]
)
def test_a_wrapped_line_never_begins_a_block(start, scripted):
    file = "> Some old words here 1 now\n> and some more words there."
    reply = scripted(
        file,
        "markdown",
        lambda _: f"Einige alte Worte {'1' * (start != '1.')} {start} und noch viel mehr.",
    )
    assert markdown_frame(reply.text) == markdown_frame(file)
    assert mkdocs_frame(reply.text) == mkdocs_frame(file)
    assert "\\" not in mkdocs_page(reply.text)


def test_emphasis_that_would_not_be_read_as_such_is_not_written(scripted):
    def quotes(source):
        return ("そ「れ」で", [((4, 7), (1, 4))]) if "red" in source and "car" in source else source

    file = "The **red** car"
    assert markdown_frame(scripted(file, "markdown", quotes).text) == markdown_frame(file)


def test_a_sentence_in_a_quoted_block_of_html_keeps_no_margin(translate):
    file = "> <details>\n> The file is\n> very large.\n> </details>"
    assert translate(file, "markdown") == "> <details>\n> THE FILE IS VERY LARGE.\n> </details>"


def test_each_heading_keeps_its_anchor_on_github_and_in_mkdocs(translate):
    headings = ["# Install the tool", "Use `--all` & *more*\n---", "## Notes ##", "## Notes"]
    file = "\n\n".join([*headings, "## Own name {#own}", "## [Linked](a.md) page"])
    output = translate(file, "markdown", lambda x: x.replace("e", "i"))
    github = ["install-the-tool", "use---all--more", "notes", "notes-1", "linked-page"]
    assert set(github) <= set(re.findall(' id="(.*?)"', MarkdownIt().render(output)))
    old, new = (set(re.findall(' id="(.*?)"', mkdocs_page(x))) for x in (file, output))
    assert old <= new
    assert "## Own nami {#own}\n" in output


def test_front_matter_names_the_new_language(translate):
    for file in ("---\ntitle: Old\nlang: {}\n---\n{}", "Title: Old\nLang: {}\n\n{}"):
        assert translate(file.format("en", "Go"), "markdown") == file.format("de", "GO")
