"""What the tests of the pages share."""

from importlib.resources import files

DESKTOP = {"width": 1280, "height": 800}
STRANGE = (
    "</script><script>window.ran=1</script> <img/src=x/onerror=window.ran=1> <!--<script> "
    "\"quoted\" 'too' &amp; $script ${data} \\u003c 😀 출구"
)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def shown(box):
    """A text with each warning's mark in brackets."""
    return box.evaluate("""(box) => {
        const copy = box.cloneNode(true);
        for (const x of copy.querySelectorAll("mark")) x.replaceWith("[", ...x.childNodes, "]");
        return copy.textContent;
    }""")


def with_script(page, parts, function, argument):
    """Calls a function that can use these common scripts, whose names a page keeps to itself."""
    common = files("heedful.viewer") / "web" / "common"
    script = "\n".join((common / x).read_text("utf-8") for x in parts if x.endswith(".js"))
    return page.evaluate(f"(argument) => {{ {script}; return ({function})(argument); }}", argument)
