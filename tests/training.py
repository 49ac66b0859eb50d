"""A training command that takes a second or two."""

from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples/dialogue"
PROMPTS, REPLIES = EXAMPLE / "prompts.txt", EXAMPLE / "replies.txt"
_TINY = ["--d-model", 32, "--layers", 1, "--heads", 2, "--d-ff", 64, "--steps", 2]
_PLAIN = ["--device", "cpu", "--threads", 1]  # more threads would only wait for one another


def arguments(output, *flags, source=PROMPTS, target=REPLIES):
    paths = ["--source", source, "--target", target, "--output", output]
    return [*map(str, ["train", *paths, *_TINY, *_PLAIN, *flags])]


def lines(path):
    return path.read_text(encoding="utf-8").splitlines()


def write(path, texts):
    path.write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
