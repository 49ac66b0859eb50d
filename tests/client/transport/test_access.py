import asyncio
import traceback
from types import SimpleNamespace

import grpc
import pytest
import trustme

import heedful
from heedful import AsyncClient, Client, ClientOptions
from heedful.cli import main
from tests.client.fake import LOADING, Fake

KEY = "s3cret-key"


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pem")
    ca = trustme.CA()
    ours = ca.issue_cert("client.test")
    blobs = {
        "ca": ca.cert_pem,
        "cert": ours.cert_chain_pems[0],
        "key": ours.private_key_pem,
        "other_ca": trustme.CA().cert_pem,
    }
    for name, blob in blobs.items():
        blob.write_to_path(folder / name)

    def server(name, mutual=False):
        leaf = ca.issue_cert(name)
        pair = leaf.private_key_pem.bytes(), leaf.cert_chain_pems[0].bytes()
        roots = ca.cert_pem.bytes() if mutual else None
        return Fake(credentials=grpc.ssl_server_credentials([pair], roots, mutual))

    return SimpleNamespace(server=server, **{name: folder / name for name in blobs})


def keys_seen(server):
    return [dict(call.invocation_metadata()).get("authorization") for call in server.calls]


def test_the_key_goes_with_every_attempt_of_every_kind_of_call():
    async def from_asyncio():
        async with AsyncClient(server.target, api_key=KEY) as client:
            await client.generate("a")

    with Fake(LOADING) as server, Client(server.target, api_key=f"{KEY}\n") as client:
        client.generate("a")
        list(client.stream("a"))
        list(client.generate_many(["a"]))
        asyncio.run(from_asyncio())
        Client(server.target).generate("a")
    assert keys_seen(server) == [f"Bearer {KEY}"] * 5 + [None]


@pytest.mark.parametrize(
    "options",
    [
        {"api_key": f"{KEY}\n{KEY}"},
        {"api_key": f"{KEY}é"},
        {"api_key": KEY.encode()},
        {"api_key": " "},
        {"tls_cert": __file__, "tls_key": f"-----BEGIN PRIVATE KEY-----\n{KEY}"},
    ],
)
def test_a_bad_key_is_refused_and_not_repeated(options):
    with pytest.raises(heedful.InvalidArgumentError, match="_key must be") as caught:
        Client(**options)
    assert KEY not in "".join(traceback.format_exception(caught.value))


def test_tls_checks_the_servers_authority_and_name(pem):
    with pem.server("heedful.test") as server:
        right = {"tls_ca": pem.ca, "tls_server_name": "heedful.test"}
        for target in (server.target, f"dns:///{server.target}"):
            assert Client(target, **right).generate("a").text == "a"
        for wrong in ({"tls_ca": pem.other_ca}, {"tls_ca": None}, {"tls_server_name": None}):
            with pytest.raises(heedful.UnavailableError, match=r"TLS with .* failed"):
                Client(server.target, retry=False, **right | wrong).generate("a")
        with pytest.raises(heedful.UnavailableError, match="needs TLS"):
            Client(server.target, retry=False).generate("a")


def test_tls_never_falls_back_to_plaintext():
    with Fake() as server, pytest.raises(heedful.UnavailableError, match="TLS"):
        Client(f"dns:///{server.target}", tls=True, api_key=KEY).generate("a")
    assert not server.calls


def test_mutual_tls(pem):
    async def from_asyncio():
        async with AsyncClient(server.target, tls_ca=pem.ca, **ours) as client:
            return await client.generate("a")

    ours = {"tls_cert": pem.cert, "tls_key": str(pem.key)}
    with pem.server("127.0.0.1", mutual=True) as server:
        assert Client(server.target, tls_ca=pem.ca, **ours).generate("a").text == "a"
        assert asyncio.run(from_asyncio()).text == "a"
        with pytest.raises(heedful.UnavailableError, match="TLS"):
            Client(server.target, tls_ca=pem.ca, retry=False).generate("a")


def test_files_that_cannot_work_are_named_at_once(pem):
    for options, message in [
        ({"tls_ca": pem.ca.with_name("absent")}, "tls_ca .* No such file"),
        ({"tls_ca": pem.key}, "tls_ca must hold certificates"),
        ({"tls_cert": pem.cert}, "give both"),
        ({"tls_cert": pem.ca, "tls_key": pem.key}, "a certificate and its"),
    ]:
        with pytest.raises(heedful.InvalidArgumentError, match=message):
            Client(**options)


def test_the_command_takes_each_setting_as_a_flag_or_a_variable(pem, monkeypatch, capfd):
    assert {flag.name for flag in main.params if flag.envvar} == {
        "target",
        *ClientOptions.__annotations__,
    }
    monkeypatch.setenv("HEEDFUL_API_KEY", KEY)
    monkeypatch.setenv("HEEDFUL_TLS_CLIENT_KEY", str(pem.key))
    with pem.server("127.0.0.1", mutual=True) as server:
        server.script.extend([LOADING, LOADING])
        flags = [f"--target={server.target}", f"--tls-ca={pem.ca}", f"--tls-cert={pem.cert}"]
        for arguments in ([*flags, "generate", "hello"], ["--help"]):
            with pytest.raises(SystemExit, match="0"):
                main(arguments)
    out, err = capfd.readouterr()
    assert (out.splitlines()[0], err.count("Waiting: LOADING")) == ("hello", 1)
    assert KEY not in out + err
    assert keys_seen(server) == [f"Bearer {KEY}"] * 3
