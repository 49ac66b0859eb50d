"""`heedful view`."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from heedful import viewer
from heedful._display.terminal import printable
from heedful.attention import Attention
from heedful.cli import flags, reading
from heedful.cli.report import warn
from heedful.cli.writing import Output, note, open_output
from heedful.client import Client
from heedful.options import AttentionSpec
from heedful.results import Result
from heedful.viewer import saved
from heedful.viewer.maps import averaging

_ALTERNATIVES = 5  # for each token, unless --top-logprobs is given


@click.command()
@click.argument("text", required=False)
@flags.source_flags
@flags.input_file("All of it is TEXT.")
@click.option(
    "--maps",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE.npz",
    help="Show the maps that `save_npz` wrote, in place of TEXT. This needs no server.",
)
@flags.file_flags
@flags.check_flag
@flags.review_flags
@flags.decoding_flags
@click.pass_obj
def view(
    client: Client,
    /,
    text: str | None,
    file: io.BufferedReader | None,
    maps: Path | None,
    path: Path | None,
    encoding: str | None,
    **options: Any,
) -> None:
    """Write a web page that shows the output for TEXT, its alignment and all of its attention.

    The page is one file, and needs no network.
    """
    if maps:
        if any(x is not None for x in (text, file, encoding, *options.values())):
            raise click.UsageError("--maps takes no TEXT, and no flag but --output.")
        _view_saved(maps, path)
        return
    source = reading.text_or_file(text, file, path)
    if (options["num_return_sequences"] or 1) > 1:
        raise click.UsageError("The page shows one output; leave out --num-return-sequences.")
    with open_output(path) as output:
        _refuse_terminal(output)
        text = source if isinstance(source, str) else reading.whole(source.read(), encoding).strip()
        result = _examine(client, text, options)
        output.results += 1
        output.write_exactly(result.to_html())
    warn(result)


def _view_saved(maps: Path, path: Path | None) -> None:
    with maps.open("rb") as file:
        reading.input_file(file, path)  # The page must not replace the maps.
    try:
        content = saved.content_of(Attention.load_npz(maps))
    except ValueError as error:
        raise click.ClickException(printable(str(error))) from None
    with open_output(path) as output:
        _refuse_terminal(output)
        output.results += 1
        output.write_exactly(viewer.page(content))


def _refuse_terminal(output: Output) -> None:
    if output.is_terminal:
        raise click.UsageError("Name the page with --output FILE.html.")


def _examine(client: Client, text: str, options: dict[str, Any]) -> Result:
    """The encoder's maps are fetched in a second call, once it is known whether to average them.

    That call sends the result's own source ids, since repair may have reworded the text.
    """
    spec = AttentionSpec(decoder=True, dtype="float16")
    if options.get("top_logprobs") is None:
        options = options | {"top_logprobs": _ALTERNATIVES}
    result = client.generate(text, **options, attention=spec, align=True, logprobs=True)

    model = next(model for model in client.models() if model.name == result.model)
    if not model.calibrated:
        note(f"Warning: the word links of {model.name} are rough; see `heedful calibrate`")
    length = len(result.source_token_ids)
    layers, heads = averaging(model.encoder_layers, model.encoder_heads, length, length)
    spec = AttentionSpec(
        encoder=True, cross=False, mean_layers=layers, mean_heads=heads, dtype="float16"
    )
    encoded = client.score(
        result.source_token_ids,
        result.token_ids[:1],
        model=model.name,
        # Some multilingual decoders start from their language's token.
        target_language=None if model.language_pairs else options["target_language"],
        request_id=options["request_id"],
        priority=options["priority"],
        mask_heads=options.get("mask_heads"),
        attention=spec,
    ).attention

    assert result.attention is not None
    assert encoded is not None
    maps = replace(result.attention, encoder=encoded.encoder, encoder_axes=encoded.encoder_axes)
    return replace(result, attention=maps)
