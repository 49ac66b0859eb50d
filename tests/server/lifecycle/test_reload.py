"""--models-file, on a real server with two front ends."""

import json
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
import pytest

from benchmarks.harness.server import Server, eventually
from heedful import Client, InvalidArgumentError, NotFoundError
from heedful.v1 import inference_pb2 as pb
from heedful_server.config import ModelSource
from heedful_server.memory import free_bytes
from heedful_server.models_file import read_models
from tests.deploy.pod import write_secret
from tests.server.lifecycle.test_startup import last_words
from tests.server.wire import connected
from tests.tiny import ENGLISH, edit_json

SHORT = {"min_new_tokens": 8, "max_new_tokens": 8}


class Reloading(Server):
    def __init__(self, folder, first, *flags):
        self.folder = folder
        write_secret(folder, {"models": first.encode()})
        super().__init__("--models-file", folder / "models", *flags)

    def reload(self, *lines):
        """Whether it worked. With no lines, it sends SIGHUP."""
        before = self.metric("heedful_reloads_total")
        if lines:
            write_secret(self.folder, {"models": "\n".join(lines).encode()})
        else:
            self.process.send_signal(signal.SIGHUP)
        assert eventually(lambda: self.metric("heedful_reloads_total") > before, 60)
        return not self.metric("heedful_reload_failed")

    def said(self, start):
        return [x["message"] for x in self.logged() if x["message"].startswith(start)]


@pytest.fixture(scope="module")
def shared(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reload")
    flags = "--front-ends=2", "--threads=1", "--cache-mib=8", f"--alignment=tuned={folder}/heads"
    with Reloading(folder, f"first={tiny('t5')}", *flags) as server:
        yield server
        assert not server.said("an old model is still in memory")


@pytest.fixture
def server(shared, tiny):
    if (shared.folder / "models").read_text() != f"a={tiny('t5')}":
        assert shared.reload(f"a={tiny('t5')}")
    return shared


@pytest.fixture
def client(server):
    with Client(server.target, retry=False) as client:
        yield client


def test_under_load_no_call_fails_and_each_answer_is_wholly_one_models(server, tiny):
    done, answers = threading.Event(), set()

    def keep_calling():
        with Client(server.target, retry=False) as client:
            while not done.is_set():
                document = client.generate_document("\n\n".join(ENGLISH[:3]), **SHORT)
                [revision] = {one.revision for one in document.sentences}
                answers.add((revision, document.text))

    with ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(keep_calling) for _ in range(4)]
        try:
            for family in ("marian", "t5", "marian"):
                assert server.reload(f"a={tiny(family)}")
            eventually(lambda: len(answers) > 1 or callers[0].done())
        finally:
            done.set()
        for caller in callers:
            caller.result()
    assert len(answers) == len(dict(answers)) == 2
    assert server.metric("heedful_model_info") == 1


def test_a_removed_model_finishes_its_calls_and_is_then_freed(server, client, tiny):
    def steps():
        return server.metric("heedful_batch_rows_count", model="old")

    assert server.reload(f"old={tiny('t5')}")
    endless = {"min_new_tokens": 1024, "num_beams": 16}
    with ThreadPoolExecutor() as pool, Client(server.target, timeout=None) as waiting:
        document = pool.submit(waiting.generate_document, "One more. " * 5000, **endless)
        assert eventually(steps)
        assert server.reload(f"new={tiny('marian')}")
        assert client.generate(ENGLISH[0], **SHORT).model == "new"
        with pytest.raises(NotFoundError):
            client.generate(ENGLISH[0], model="old")
        assert server.reload()  # which would free the old one, if it were unused
        before = steps()
        assert eventually(lambda: steps() > before)
        assert (document.done(), server.said("freed old")) == (False, [])
    assert eventually(lambda: server.said("freed old"))
    assert server.metric("heedful_queue_capacity", model="old") == 0


def test_models_share_the_cache_and_one_that_is_unchanged_is_kept(server, client, tiny):
    whole = client.models()[0].limits.cache_tokens
    assert server.reload(f"b={tiny('bart')}", f"a={tiny('t5')}")
    assert [model.name for model in client.models()] == ["b", "a"]
    assert client.models()[1].limits.cache_tokens == pytest.approx(whole / 2, rel=0.01)
    loaded = len(server.said("loaded"))
    assert server.reload(f"a={tiny('t5')}", f"b={tiny('bart')}")
    assert client.generate("x", **SHORT).model == "a"
    assert len(server.said("loaded")) == loaded


def stream_score(server, **how):
    """The SDK has no call for this method."""
    with connected(server) as stub:
        try:
            list(stub.StreamScore(pb.StreamScoreRequest(text="x", target_text="y", input=how)))
        except grpc.RpcError as error:
            raise InvalidArgumentError(error.details()) from None


def test_with_no_model_named_each_method_takes_one_that_has_the_language(server, client, tiny):
    assert server.reload(f"b={tiny('bart')}", f"a={tiny('marian')}")
    for method, call in {
        "Generate": partial(client.generate, "x", **SHORT),
        "StreamGenerate": lambda **how: list(client.stream("x", **SHORT, **how)),
        "GenerateBatch": lambda **how: list(client.generate_many(["x", "y"], **SHORT, **how)),
        "GenerateDocument": partial(client.generate_document, "x", **SHORT),
        "Score": partial(client.score, "x", "y"),
        "StreamScore": partial(stream_score, server),
        "ScoreBatch": lambda **how: list(client.score_many([("x", "y"), ("y", "x")], **how)),
        "Rank": partial(client.rank, "x", ["y", "z"]),
        "Tokenize": partial(client.tokenize, "x"),
    }.items():
        count = partial(server.metric, "heedful_requests_total", model="a", method=method)
        before = count(code="OK")
        call(target_language="de")
        assert eventually(lambda count=count, before=before: count(code="OK") > before), method
        with pytest.raises(InvalidArgumentError, match="no served model translates"):
            call(target_language="tlh")


def test_sighup_picks_up_a_folders_new_files_and_a_new_calibration(server, client, tiny, tmp_path):
    folder, heads = shutil.copytree(tiny("t5"), tmp_path / "tuned"), server.folder / "heads"
    assert not server.reload(f"tuned={folder}")
    assert eventually(lambda: "cannot use --alignment for tuned" in str(server.said("reload fail")))
    model = client.models()[0]
    shape = {"family": "t5", "decoder_layers": model.decoder_layers}
    shape |= {"decoder_heads": model.decoder_heads}
    heads.write_text(json.dumps({"version": 1, **shape, "producing": [[0, 0]], "reading": []}))
    assert server.reload()
    assert client.models()[0].calibrated
    edit_json(folder / "generation_config.json", max_new_tokens=2)
    assert server.reload()
    result = client.generate(ENGLISH[0], min_new_tokens=2)
    assert (len(result.token_ids), result.revision != model.revision) == (2, True)


def test_a_failed_reload_leaves_all_as_it_was(server, client, tiny, tmp_path):
    huge, mute = (shutil.copytree(tiny("t5"), tmp_path / name) for name in ("huge", "mute"))
    edit_json(huge / "config.json", d_ff=2**31 - 1, num_layers=100)
    (mute / "tokenizer.json").write_text("{")
    before = client.models(), client.generate(ENGLISH[0], **SHORT).token_ids
    for lines, cause in (
        (["# none"], "it names no model"),
        ([f"a={tiny('bart')}", "b=./no/such"], "there is no such folder"),
        ([f"a={huge}"], "it does not fit"),
        ([f"a={mute}"], "tokenizer.json"),
    ):
        assert not server.reload(*lines)
        assert eventually(lambda cause=cause: cause in server.said("reload failed")[-1])
        assert (client.models(), client.generate(ENGLISH[0], **SHORT).token_ids) == before
        assert server.metric("heedful_model_info") == 1
    assert server.reload(f"a={tiny('t5')}")


def test_a_front_end_that_is_replaced_gets_the_present_models(server, tiny):
    assert server.reload(f"b={tiny('marian')}")
    for front_end in server.processes()[1:]:
        front_end.kill()
    assert server.reload(f"c={tiny('bart')}")
    with Client(server.target) as client:
        assert eventually(lambda: server.probe("/readyz") == 200)
        assert client.generate(ENGLISH[0], **SHORT).model == "c"
    assert eventually(lambda: server.said("freed b"))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_works_as_editors_save_it(encoding, end, tmp_path):
    text = f"# für alle{end}{end}  us/one@v2 \t# pinned{end}zoë = ./c#/two"
    (tmp_path / "models").write_bytes(text.encode(encoding))
    expected = ModelSource("us/one", "us/one@v2"), ModelSource("zoë", "./c#/two")
    assert read_models(tmp_path / "models") == expected


def test_a_bad_file_or_a_flag_against_it_ends_the_server_with_one_line(tmp_path):
    flag = f"--models-file={tmp_path / 'models'}"
    assert "No such file" in last_words(flag)
    (tmp_path / "models").write_text("a=x\na=y")
    assert "two models are named a" in last_words(flag)
    (tmp_path / "models").write_text("a=x")
    assert "exclude each other" in last_words(flag, "--model=x")
    assert "--alignment needs NAME=" in last_words(flag, "--alignment=heads.json")


@pytest.mark.parametrize(
    "files",
    [
        {"proc/self/cgroup": "0::/pod/ours", "pod/ours/memory.max": "max"}
        | {"pod/memory.max": "900\n", "pod/memory.stat": "file 700\nanon 200\n"},
        {"proc/self/cgroup": "4:memory:/host/path", "memory/memory.limit_in_bytes": "900\n"}
        | {"memory/memory.stat": "rss 5\ntotal_rss 200\n"},
    ],
)
def test_free_memory_is_the_least_that_the_machine_and_the_cgroups_leave(files, tmp_path):
    def write(name, text):
        path = tmp_path / (name if name.startswith("proc") else f"sys/fs/cgroup/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    write("proc/meminfo", "MemFree: 1 kB\nMemAvailable:     2 kB\n")
    assert free_bytes(tmp_path) == 2048
    for name, text in files.items():
        write(name, text)
    assert free_bytes(tmp_path) == 700
