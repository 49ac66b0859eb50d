import codecs

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from heedful.cli.reading import EncodingError, bursts

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
# Includes all that str.splitlines() would break at, and characters whose UTF-16 holds 0x0A or 0x0D.
texts = st.lists(st.text("ab \t\x0b\x0c\x1c\x85\u2028é가\u0a0d\u0d0a😀", max_size=6), max_size=6)
cuts = st.lists(st.integers(1, 60), max_size=8)


def read(data, cuts=(), encoding=None):
    edges = [0, *sorted(set(cuts)), len(data)]
    pieces = filter(None, map(data.__getitem__, map(slice, edges, edges[1:])))
    return [line for lines in bursts(pieces, encoding) for line in lines]


@quick
@given(
    lines=texts,
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    last_newline=st.booleans(),
    encoding=st.sampled_from([None, "utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]),
    cuts=cuts,
)
def test_lines_are_the_same_however_saved_and_however_they_arrive(
    lines, newline, last_newline, encoding, cuts
):
    text = "".join(line + newline for line in lines)
    if not last_newline:
        assume(lines and lines[-1])
        text = text.removesuffix(newline)
    data = ("\ufeff" + text).encode(encoding) if encoding else text.encode()
    assert read(data, cuts) == lines


@quick
@given(
    before=texts,
    after=texts,
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    cuts=cuts,
)
def test_a_bad_byte_is_reported_at_its_line_after_the_lines_before_it(
    before, after, newline, encoding, cuts
):
    data = newline.join([*before, "\udc00", *after]).encode(encoding, "surrogatepass")
    with pytest.raises(EncodingError, match=f"^line {len(before) + 1} .*--encoding"):
        read(data, cuts)
    given = []
    with pytest.raises(EncodingError):
        given.extend(line for lines in bursts([data], None) for line in lines)
    assert given == before


@quick
@given(data=st.binary(max_size=30), encoding=st.sampled_from([None, "utf-16", "cp1252", "cp949"]))
def test_any_bytes_give_sendable_lines_or_a_clear_error(data, encoding):
    try:
        lines = read(data, encoding=encoding)
    except EncodingError:
        return
    assert not {"\n", "\r"} & set("".join(lines).encode().decode())


@pytest.mark.parametrize(
    ("data", "encoding", "lines"),
    [
        ("café\n".encode("cp1252"), "cp1252", ["café"]),
        ("출구\n".encode("cp949"), "cp949", ["출구"]),
        ("café\n".encode("utf-8-sig"), "cp1252", ["café"]),
        ("Good\nnight".encode("utf-16-le"), None, ["Good", "night"]),
        ("Good\nnight".encode("utf-16-be"), None, ["Good", "night"]),
        (b"%ba\n%bb\n" % (codecs.BOM_UTF8, codecs.BOM_UTF8), None, ["a", "b"]),
        (b"a\0b\n", "utf-8", ["a\0b"]),
    ],
)
def test_named_and_evident_encodings(data, encoding, lines):
    assert read(data, encoding=encoding) == lines


@pytest.mark.parametrize(
    "data",
    [
        text.encode(f"utf-{form}")
        for text in ("一\n", "가게에 간다\n", "Hi\n")
        for form in ("16-le", "32-le")
    ],
)
def test_an_unclear_wide_encoding_is_not_guessed(data):
    with pytest.raises(EncodingError, match="line 1"):
        read(data)


def test_a_line_is_given_before_more_is_read():
    def pipe():
        yield b"a\n"
        pytest.fail("read on before answering")

    assert next(bursts(pipe(), None)) == ["a"]


def test_a_named_encoding_reports_its_own_bad_line():
    with pytest.raises(EncodingError, match=r"^line 2 is not cp949"):
        read("출구\n".encode("cp949") + b"\xff\xff\n", [3], "cp949")
