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


def least_contrast(page):
    """WCAG's ratio for the faintest text, against all the backgrounds that lie under it."""
    return page.evaluate("""() => {
        const pixel = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
        const luminanceWith = (colour) => {
            pixel.fillStyle = colour;
            pixel.fillRect(0, 0, 1, 1);
            const [r, g, b] = [...pixel.getImageData(0, 0, 1, 1).data].map((x) => x / 255)
                .map((x) => (x <= 0.04045 ? x / 12.92 : ((x + 0.055) / 1.055) ** 2.4));
            return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
        };
        const under = (x) => (x ? [...under(x.parentElement), x] : []);
        const hasText = (x) => [...x.childNodes].some((node) => node.data?.trim());
        const ratio = (x) => {
            const back = under(x).map((y) => luminanceWith(getComputedStyle(y).backgroundColor));
            const [a, b] = [back.at(-1), luminanceWith(getComputedStyle(x).color)];
            return Math.max(a / b, b / a);
        };
        const all = [...document.body.querySelectorAll("*")];
        return Math.min(...all.filter((x) => x.checkVisibility() && hasText(x)).map(ratio));
    }""")


def with_script(page, parts, function, argument):
    """Calls a function that can use these common scripts, whose names a page keeps to itself."""
    common = files("heedful.viewer") / "web" / "common"
    script = "\n".join((common / x).read_text("utf-8") for x in parts if x.endswith(".js"))
    return page.evaluate(f"(argument) => {{ {script}; return ({function})(argument); }}", argument)
