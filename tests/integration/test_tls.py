"""Servers must prove who they are, and TLS carries all that plain sockets do."""

import random
from typing import Any

import pytest

from harness import Certificates, Client, Deployment, Lab, Server, encode


def impostor(lab: Lab, fault: str, **options: Any) -> Server:
    """A server whose certificate has another name, or comes from another authority."""
    if fault == "authority":
        other = Certificates(lab.path("other"))
        cert, key = other.cert, other.key
    else:
        cert, key = lab.certificates.issue(lab.path("wrong").name, "DNS:other.test,IP:127.0.0.2")
    server = lab.server(tls=True, **options)
    if "sentinel" in options:
        server.kill()
        config = server.folder / "server.conf"
        text = config.read_text().replace(str(lab.certificates.cert), str(cert))
        config.write_text(text.replace(str(lab.certificates.key), str(key)))
        server.start(wait=False)
        server.wait_listening()
    else:
        server.ok("CONFIG", "SET", "tls-cert-file", cert, "tls-key-file", key)
    return server


@pytest.mark.parametrize(
    "fault, host, cause",
    [
        ("name", "127.0.0.1", "IP address mismatch"),
        ("name", "localhost", "hostname mismatch"),
        ("authority", "127.0.0.1", "unable to get local issuer"),
    ],
)
def test_a_shard_must_prove_its_name(lab: Lab, fault: str, host: str, cause: str) -> None:
    address = f"rediss://{host}:{impostor(lab, fault).port}"
    config: dict[str, Any] = {"shards": [address], "shard_tls": {"ca": lab.certificates.ca}}
    lab.proxy(wait=False, **config).wait_for_log(cause)
    assert cause in lab.ctl("-c", lab.config_file(**config), "status", status=1).log
    assert lab.proxy(shards=[address], shard_tls={"verify": False})("INCR", "a") == 1


def test_a_sentinel_must_prove_its_name(lab: Lab) -> None:
    shard = lab.server(tls=True)
    sentinel = impostor(lab, "name", sentinel=[f"monitor one 127.0.0.1 {shard.port} 1"])
    shards = [f"sentinels://127.0.0.1:{sentinel.port}/one"]
    proxy = lab.proxy(shards=shards, shard_tls={"ca": lab.certificates.ca}, wait=False)
    proxy.wait_for_log("IP address mismatch")
    assert lab.proxy(shards=shards, shard_tls={"verify": False})("INCR", "a") == 1


@pytest.mark.workers
@pytest.mark.parametrize("kind", ["plain", "cluster"])
def test_both_sides_with_certificates_through_a_reshard(lab: Lab, kind: str) -> None:
    files = lab.certificates
    identity = {"certificate": files.cert, "key": files.key}
    server = {"tls": True, "tls_auth_clients": "yes"}
    deployment = Deployment(lab, kind, 2, 1, server, shard_tls={"ca": files.ca, **identity})
    proxy = deployment.add_proxy(
        listen=f"rediss://{lab.address()}",
        listen_tls={"client_ca": files.ca, **identity},
        login={"tls": files.context()},
        workers=2,
    )
    client, value = proxy.client(), random.Random(1).randbytes(3 << 20)
    client.ok("SET", "a", value)
    with deployment.traffic(groups=40):
        deployment.scale_out()
    assert client.pipeline([("GET", "a")] * 3) == [value] * 3

    foreign, other = files.context(with_certificate=False), Certificates(lab.path("other"))
    foreign.load_cert_chain(other.cert, other.key)
    with pytest.raises(OSError), proxy.client(tls=foreign) as stranger:
        stranger("DEL", "a")
    with Client(proxy.address) as unencrypted:
        unencrypted.send_raw(encode("DEL", "a"))
        assert not unencrypted.read_until_closed().startswith(b":")
    assert client("STRLEN", "a") == len(value)
