"""A program that was written against a release keeps working."""

import json
from pathlib import Path

from benchmarks.harness.server import Server
from heedful.v1.inference_pb2 import DESCRIPTOR
from tests.programs import ROOT, run
from tests.release.surface import surface

# It uses only what the first release had, so that every SDK can run it.
PROGRAM = """
import json, sys
from heedful import Client, InvalidArgumentError

def use(target):
    text, short = "The room is free.", {"max_new_tokens": 8}
    with Client(target) as client:
        result = client.generate(text, attention="all", align=True, num_beams=2, **short)
        good, bad = client.generate_many([text, " "], return_errors=True, **short)
        [scored] = client.score_many([(text, good.token_ids)])
        assert isinstance(bad, InvalidArgumentError)
        return [
            [result.text, result.token_ids, result.attention.cross.shape, len(result.alignment)],
            [good.text, bad.reason, [round(logprob, 2) for logprob in scored.logprobs]],
            "".join(piece.text for piece in client.stream(text, **short)),
            [one.source_span for one in client.generate_document(text * 2, **short).sentences],
            client.detokenize(client.tokenize(text)),
            client.models()[0].limits.max_beams,
        ]

if __name__ == "__main__":
    print(json.dumps(use(sys.argv[1])))
"""


def test_every_released_name_is_still_there(server):
    released = Path(__file__).with_name("surface.txt").read_text().splitlines()
    assert sorted(set(released) - surface(server)) == []


def test_buf_finds_no_breaking_change_in_the_proto(release):
    # The first release left these to the generators. Stating the names they derive moves no code.
    stated = {
        "CSHARP_NAMESPACE": "Heedful.V1",
        "GO_PACKAGE": "heedful/v1;heedfulv1",
        "JAVA_PACKAGE": "heedful.v1",
        "PHP_NAMESPACE": "Heedful\\V1",
        "RUBY_PACKAGE": "Heedful::V1",
    }
    options = DESCRIPTOR.GetOptions()
    assert {name: getattr(options, name.lower()) for name in stated} == stated
    rules = {"use": ["FILE"], "except": [f"FILE_SAME_{name}" for name in stated]}
    config = (
        "--config",
        json.dumps({"version": "v2", "modules": [{"path": "."}], "breaking": rules}),
    )
    against = "--against", release.folder / "protos"
    assert run("buf", "breaking", *against, *config, cwd=ROOT / "protos") == ""


def test_a_released_sdk_gets_from_todays_server_what_it_got_from_its_own(release, tiny):
    flags = "--model", tiny("bart"), "--precision=float32", "--threads=1"
    todays = {"__name__": "program"}
    exec(PROGRAM, todays)
    with release.server(*flags) as old, Server(*flags) as new:
        expected = release.run(PROGRAM, old.target).strip()
        assert release.run(PROGRAM, new.target).strip() == expected
        assert json.dumps(todays["use"](new.target)) == expected
