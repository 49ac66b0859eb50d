"""`heedful models`."""

import json
from dataclasses import asdict

import click

from heedful._display.terminal import printable
from heedful.client import Client
from heedful.results import Model


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Write one JSON object for each model.")
@click.pass_obj
def models(client: Client, as_json: bool) -> None:
    """List the served models, the default one first."""
    served = client.models()
    if as_json:
        click.echo("\n".join(json.dumps(asdict(model)) for model in served))
    else:
        click.echo("\n\n".join(map(_describe, served)))


def _describe(model: Model) -> str:
    limits = model.limits
    backend = f"{model.backend} ({model.isa})" if model.isa else model.backend
    widths = dict.fromkeys(filter(None, (model.d_model, model.decoder_d_model)))
    facts = {
        "revision": model.revision,
        "adapter of": model.base,
        "network": f"{model.family}, d_model {' + '.join(map(str, widths))}, "
        f"{model.encoder_layers} + {model.decoder_layers} layers, "
        f"{model.encoder_heads} + {model.decoder_heads} heads, {model.vocab_size} ids",
        "runs on": f"{model.device}, {model.precision}, {backend}",
        "limits": f"{limits.max_source_tokens} tokens in, {limits.max_new_tokens} out, "
        f"{limits.max_beams} beams, {limits.max_attention_bytes / 2**20:g} MiB of maps",
        "alignment": "calibrated" if model.calibrated else "default heads; see `heedful calibrate`",
        "languages": " ".join(model.languages),
        "translates": ", ".join(f"{a or 'any'} to {b}" for a, b in model.language_pairs),
    }
    lines = [model.name, *(f"  {name:<10} {fact}" for name, fact in facts.items() if fact)]
    return "\n".join(map(printable, lines))
