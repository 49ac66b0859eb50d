"""What in a page is not prose, and what a page says of itself."""

import pytest

from heedful_server.documents.formats import html
from heedful_server.documents.languages import Languages
from heedful_server.documents.segments import Rewrite
from heedful_server.documents.traced import Traced
from tests.server.documents.support import kinds, with_prose_raised


@pytest.mark.parametrize(
    "file",
    [
        "<p>«Hello» <?php echo $user->name; ?>, «welcome».</p>",
        '<?php if ($a > 1) { ?><a href="<?= $u->to("a") ?>">«Go on»</a><?php } // the end',
        "<p>«Hello» <%= user.name if a > b %>, {{ a > b ? 'one' : 'two' }}.</p>",
        '<li {% if a > b %}class="on"{% endif %}>«Home»</li>{# for us alone #}',
        '<button><i class="material-icons">delete</i> «Remove this»</button>',
        '<mat-icon>home</mat-icon><span class="my-icon">search</span><b class="icon">«Find it»</b>',
        '<button class="material-icons">delete</button><div class="icon">search</div>',
        "---\ntitle: Open the door\nlayout: default\n---\n<p>«Go on»</p>",
        "<?php echo '<?xml ?>' . \"the door\"; // it's done ?> «Go on»",
        '{% if a == "</p>" or the_door %}«Go on»{% endif %}',
        "@foreach ($users as $user)\n«Hello» {{ $user->name }}\n@endforeach",
        '<optgroup label="«Fruit»"><option value="r">«Red»</optgroup>',
        '<p>«He said» <q lang="fr">la maison</q> «twice».</p>',
    ],
)
def test_only_prose_changes(file, scripted):
    source, expected = with_prose_raised(file)
    reply = scripted(source, "html")
    assert (reply.text, kinds(reply)) == (expected, [])


def test_an_icons_name_is_no_part_of_the_sentence(translate):
    page = '<a><i class="material-symbols-outlined">delete</i> Remove this photo</a>'
    output = translate(page, "html", {"Remove this photo": "Foto entfernen"}.get)
    assert output == page.replace("Remove this photo", "Foto entfernen")


def test_a_form_submits_what_it_did(scripted):
    form = '<select><option>Red</option><option selected> Dark "blue"\n</select>'
    button = '<input type="submit" name="action" value="Save">'
    reply = scripted(f'{form}{button}<input type="submit" value="Go">', "html")
    assert reply.text == (
        '<select><option value="Red">RED</option><option selected value="Dark &quot;blue&quot;">'
        f' DARK "BLUE"\n</select>{button}<input type="submit" value="GO">'
    )
    assert kinds(reply) == ["kept"]


def test_an_option_submits_its_text_without_its_tags(translate):
    assert 'value="Red door"' in translate("<option><b>Red</b> door</option>", "html")


def test_a_page_names_its_new_language(translate):
    page = (
        '<html lang={0} xml:lang="{0}"><meta http-equiv="Content-Language" content="{0}">'
        '<meta property="og:locale" content="{1}"><link hreflang="en"><p>{2} <b lang="{0}">{2}</b>'
    )
    output = translate(page.format("en", "en_US", "go"), "html", language="de-at")
    assert output == page.format("de-AT", "de_AT", "GO")


@pytest.mark.parametrize("tag", ['<html lang="en">', '<html lang="en" dir="ltr">'])
def test_a_page_in_arabic_runs_from_the_right(tag):
    found = [x for x in html.read(Traced.of(tag), Languages("en", "ar")) if isinstance(x, Rewrite)]
    edits = sorted((*x.place, *x.pieces) for x in found)
    assert Traced.of(tag).edited(edits).text == '<html lang="ar" dir="rtl">'
