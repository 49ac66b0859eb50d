"""Starts a server, translates a few sentences through it, draws their attention, and stops it."""

import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.table import Table
from rich.text import Text

from heedful import AttentionSpec, Client, HeedfulError
from heedful.heatmap import Heatmap

SENTENCES = [
    ("German", "I am a student."),
    ("German", "The old bridge is closed for repairs."),
    ("French", "The museum opens at nine and closes at five."),
    ("Romanian", "We waited thirty minutes for the bus."),
]
# German moves the verb to the end, which shows as a break in the diagonal.
DRAWN = "Yesterday my sister did not want to return the bicycle."

console = Console(highlight=False)


@contextmanager
def running_server() -> Iterator[str]:
    """Gives the address of a server of our own, on free ports."""
    flags = ["--port=0", "--metrics-port=0", "--log-format=text"]
    command = [sys.executable, "-m", "heedful_server", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, errors="replace") as server:
        try:
            with console.status("Starting a server. The first run downloads the model."):
                target = wait_until_ready(server)
            yield target
        finally:
            server.terminate()
            try:
                server.wait(timeout=10)
            except (subprocess.TimeoutExpired, KeyboardInterrupt):
                server.kill()


def wait_until_ready(server: subprocess.Popen[str]) -> str:
    assert server.stderr
    log = []
    for line in server.stderr:
        if ready := re.search(r"ready: grpc=(\S+)", line):
            # A server whose log nobody reads would take longer to stop.
            threading.Thread(target=server.stderr.read, daemon=True).start()
            return ready[1]
        log.append(line)
    sys.exit(f"The server did not start:\n{''.join(log).rstrip()}")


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
    # Being terminated should stop the server too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with running_server() as target, Client(target) as client:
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
