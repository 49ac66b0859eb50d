"""Starts a server, translates a few sentences through it, draws their attention, and stops it."""

import sys

from rich.console import Console
from rich.table import Table
from rich.text import Text

from heedful import AttentionSpec, Client, HeedfulError
from heedful.heatmap import Heatmap

MODEL = "google-t5/t5-small"
SENTENCES = [
    ("German", "I am a student."),
    ("German", "The old bridge is closed for repairs."),
    ("French", "The museum opens at nine and closes at five."),
    ("Romanian", "We waited thirty minutes for the bus."),
]
# German moves the verb to the end, which shows as a break in the diagonal.
DRAWN = "Yesterday my sister did not want to return the bicycle."

console = Console(highlight=False)


def show_model(client: Client) -> None:
    model = client.models()[0]
    backend = f"{model.backend} back end" + (f" ({model.isa})" if model.isa else "")
    console.print(f"Serving [bold]{model.name}[/] on the {backend}, in {model.precision}.\n")


def show_translations(client: Client) -> None:
    table = Table.grid(padding=(0, 2))
    for language, sentence in SENTENCES:
        result = client.generate(sentence, prefix=f"translate English to {language}: ")
        milliseconds = Text(f"{result.timings.total_seconds * 1000:.0f} ms", "dim")
        table.add_row("English", sentence)
        table.add_row(language, Text(result.text, "cyan"), milliseconds)
        table.add_row()
    console.print(table)


def show_attention(client: Client) -> None:
    # The first layers mostly look at the word just translated, and these at the next one.
    spec = AttentionSpec(layers=[3, 4], mean_layers=True, mean_heads=True)
    result = client.generate(DRAWN, prefix="translate English to German: ", attention=spec)
    console.print("[bold]Cross-attention:[/] where each output token looked in the source")
    console.print(Text(f"{DRAWN}\n").append(f"{result.text}\n", "cyan"))
    console.print(Heatmap.cross(result))


def main() -> None:
    console.print("Starting a server. The first run downloads the model.")
    try:
        with Client.launch(MODEL) as client:
            show_model(client)
            show_translations(client)
            show_attention(client)
    except KeyboardInterrupt:
        sys.exit(130)
    except HeedfulError as error:
        sys.exit(f"The demo failed: {error}")
    console.print(
        "\nThat server has stopped. To keep one running, use [bold]make serve[/], and then:\n\n"
        "  .venv/bin/heedful generate --attention --prefix 'translate English to German: '"
        " 'Good night.'\n",
        soft_wrap=True,
    )


if __name__ == "__main__":
    main()
