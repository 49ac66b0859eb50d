import pytest

import heedful
from heedful import Client
from heedful._transport.proxy import is_loopback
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


def test_the_error_names_the_variable_but_not_its_password():
    # gRPC leaves the name for the proxy to look up, so only the proxy is called.
    with pytest.raises(heedful.UnavailableError) as caught:
        Client("heedful.invalid:50051").generate("a")
    assert "A proxy is set in $http_proxy;" in str(caught.value)
    assert "s3cret" not in str(caught.value)


def test_only_this_machine_is_kept_from_the_proxy():
    here = "[::1]:1", "ipv6:[::1]:1,[::1]:2", "127.8.0.1:1", "0.0.0.0:1", "dns:API.Localhost.:1"
    away = "notlocalhost:1", "localhost.test:1", "[2001:db8::1]:1", "ipv4:127.0.0.1:1,192.0.2.1:1"
    assert tuple(filter(is_loopback, here + away)) == here
