"""`heedful view`."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from heedful.cli import flags, reading
from heedful.cli.report import warn
from heedful.cli.writing import note, open_output
from heedful.client import Client
from heedful.options import AttentionSpec
from heedful.results import Result
from heedful.viewer.maps import averaging


@click.command()
@click.argument("text", required=False)
@flags.source_flags
@flags.input_file("All of it is TEXT.")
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
    path: Path | None,
    encoding: str | None,
    **options: Any,
) -> None:
    """Write a web page that shows the output for TEXT, its alignment and all of its attention.

    The page is one file, and needs no network.
    """
    source = reading.text_or_file(text, file, path)
    if (options["num_return_sequences"] or 1) > 1:
        raise click.UsageError("The page shows one output; leave out --num-return-sequences.")
    with open_output(path) as output:
        if output.is_terminal:
            raise click.UsageError("Name the page with --output FILE.html.")
        text = source if isinstance(source, str) else reading.whole(source.read(), encoding).strip()
        result = _examine(client, text, options)
        output.results += 1
        output.write_exactly(result.to_html())
    warn(result)


def _examine(client: Client, text: str, options: dict[str, Any]) -> Result:
    """The encoder's maps are fetched in a second call, once it is known whether to average them.

    That call sends the result's own source ids, since repair may have reworded the text.
    """
    spec = AttentionSpec(decoder=True, dtype="float16")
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
        attention=spec,
    ).attention

    assert result.attention is not None
    assert encoded is not None
    maps = replace(result.attention, encoder=encoded.encoder, encoder_axes=encoded.encoder_axes)
    return replace(result, attention=maps)
