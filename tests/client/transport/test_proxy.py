import pytest

import heedful
from heedful import Client
from heedful._transport.proxy import proxy_for
from tests.client.fake import Fake


@pytest.fixture(autouse=True)
def proxy(monkeypatch, nowhere):
    for name in ("grpc_proxy", "https_proxy", "no_grpc_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://user:s3cret@{nowhere}/")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "dns:///localhost", "ipv4:127.0.0.1"])
def test_loopback_is_reached_directly(host):
    with Fake() as server, Client(f"{host}:{server.port}") as client:
        assert client.generate("a").text == "a"


def test_the_error_names_the_proxy_but_not_its_password(nowhere):
    # gRPC leaves the name for the proxy to look up, so only the proxy is called.
    with pytest.raises(heedful.UnavailableError) as caught:
        Client("heedful.invalid:50051").generate("a")
    assert f"the proxy {nowhere} ($http_proxy)" in str(caught.value)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("address", "variables", "is_proxied"),
    [
        ("[::1]:1", {}, False),
        ("ipv6:[::1]:1,[::1]:2", {}, False),
        ("127.8.0.1:1", {}, False),
        ("0.0.0.0:1", {}, False),
        ("dns:API.Localhost.:1", {}, False),
        ("unix:/run/heedful", {}, False),
        ("notlocalhost:1", {}, True),
        ("localhost.test:1", {}, True),
        ("[2001:db8::1]:1", {}, True),
        ("ipv4:127.0.0.1:1,192.0.2.1:1", {}, True),
        ("dns:///gpu.test:1", {"no_proxy": "other, .TEST"}, False),
        ("192.0.2.7:1", {"no_proxy": "other,192.0.2.0/24"}, False),
        ("gpu.test:1", {"no_proxy": "test", "no_grpc_proxy": ""}, True),
        ("gpu.test:1", {"grpc_proxy": ""}, False),
        ("gpu.test:1", {"https_proxy": "socks5://proxy.test:1"}, False),
    ],
)
def test_a_proxy_is_blamed_only_where_grpc_uses_it(address, variables, is_proxied, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert bool(proxy_for(address)) == is_proxied
