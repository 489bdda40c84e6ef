"""Where clients come in, and who is turned away."""

import contextlib
import re
import resource
import ssl
import stat
from typing import Any

import pytest

from harness import Certificates, Client, Lab, wait_until

PASSWORD: dict[str, Any] = {"password": "secret"}


def exposed(lab: Lab) -> tuple[str, str]:
    """An address that Keyway cannot tell to be loopback, although it is; and its plain form."""
    port = lab.port()
    return f"127.1:{port}", f"127.0.0.1:{port}"


def first_reply(address: str) -> bytes:
    with Client(address) as client:
        client.send("PING")
        return client.read_raw()


@pytest.mark.workers
def test_tcp_unix_and_tls_listeners_serve_the_same_keys(lab: Lab) -> None:
    path, files = lab.path("socket"), lab.certificates
    tcp, unix, tls = f"localhost:{lab.port()}", f"unix:{path}", f"rediss://{lab.address()}"
    proxy = lab.proxy(
        shards=lab.server(),
        workers=2,
        listen=[tcp, unix, tls],
        socket_permissions="600",
        listen_tls={"certificate": files.cert, "key": files.key, "client_ca": files.ca},
    )
    with Client(tcp) as first, Client(unix) as second, Client(tls, tls=files.context()) as third:
        assert [client("INCR", "a") for client in (first, second, third)] == [1, 2, 3]
    with pytest.raises(OSError), Client(tls, tls=files.context(with_certificate=False)) as stranger:
        stranger("PING")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert proxy.stop() == 0
    assert not path.exists()


def test_a_socket_file_is_replaced_only_if_abandoned(lab: Lab) -> None:
    shard, path = lab.server(), lab.path("socket")
    path.write_text("precious")
    assert lab.proxy(shards=shard, listen=f"unix:{path}", wait=False).wait() == 1
    assert path.read_text() == "precious"
    path.unlink()

    proxy = lab.proxy(shards=shard, listen=f"unix:{path}")
    assert lab.proxy(shards=shard, listen=f"unix:{path}", wait=False).wait() == 1
    assert proxy("PING") == "PONG"
    proxy.restart()
    assert proxy("PING") == "PONG"


def test_a_reload_picks_up_a_new_certificate(lab: Lab) -> None:
    old, new = lab.certificates, Certificates(lab.path("renewed"))
    proxy = lab.proxy(
        shards=lab.server(),
        listen=f"rediss://{lab.address()}",
        listen_tls={"certificate": old.cert, "key": old.key},
        login={"tls": old.context()},
    )
    with proxy.client() as client:
        with pytest.raises(ssl.SSLCertVerificationError):
            proxy.client(tls=new.context())
        old.cert.write_bytes(new.cert.read_bytes())
        old.key.write_bytes(new.key.read_bytes())
        proxy.reload()
        proxy.wait_for_log("reloaded")
        proxy.login["tls"] = new.context()
        assert proxy("INCR", "a") == 1
        assert client("INCR", "a") == 2


def test_clients_past_the_limit_get_the_error_that_redis_gives(lab: Lab) -> None:
    proxy = lab.proxy(shards=lab.server(), limits={"clients": 1}, wait=False)
    proxy.wait_for_log("ready:")
    with proxy.client() as client:
        assert client("PING") == "PONG"
        assert first_reply(proxy.address) == b"-ERR max number of clients reached\r\n"
        assert client("PING") == "PONG"
    wait_until(lambda: bool(proxy("PING") == "PONG"), "the place to be free", ignore=(OSError,))


def test_running_out_of_descriptors_refuses_only_the_extra_clients(lab: Lab) -> None:
    proxy = lab.proxy(shards=lab.servers(3), wrapper=["prlimit", "--nofile=32:64"])
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(proxy.client()) for _ in range(100)]
        assert clients[-1].read() == "ERR max number of clients reached"
        served = [client for client in clients[:-1] if not client.has_input()]
        assert 10 <= len(served) < 64
        for client in served:
            assert client("MGET", "b", "q1", "a") == [None] * 3
    proxy.wait_for_log("the limit of 64 descriptors allows only")


def test_with_no_descriptor_left_it_waits_without_spinning(lab: Lab) -> None:
    proxy = lab.proxy(shards=lab.server())
    with proxy.client() as early:
        assert early("INCR", "a") == 1
        soft, hard = resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE, (3, hard))
        with proxy.client() as late:
            proxy.wait_for_log("new connections must wait")
            assert not late.has_input(within=0.2)
            resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE, (soft, hard))
            assert [early("INCR", "a"), late("INCR", "a")] == [2, 3]
    assert proxy.stop() == 0
    retries = re.findall(r"left out (\d+) more like this: new connections", proxy.log)
    assert sum(map(int, retries)) < 200


def test_shards_that_need_no_password_are_never_exposed(lab: Lab) -> None:
    shard, (listen, address) = lab.server(), exposed(lab)
    shard.add_user("keyway", "secret", "+@all", "~*", "&*")
    with shard.frozen():
        proxy = lab.proxy(shards=shard, listen=listen, user="keyway", wait=False, **PASSWORD)
        proxy.wait_for_log("listening on")
        assert first_reply(address) == b"-LOADING Keyway is waiting for its shards\r\n"
    assert proxy.wait() == 2
    assert "since the shards need no password" in proxy.log

    allowed = lab.proxy(shards=shard, listen=listen, allow_unauthenticated=True)
    assert allowed("SET", "a", 1) == "OK"


def test_a_running_proxy_does_not_become_exposed(lab: Lab) -> None:
    shard, (listen, address) = lab.server(password="secret"), exposed(lab)
    proxy = lab.proxy(shards=shard, listen=[lab.address(), listen], login=PASSWORD, **PASSWORD)
    assert first_reply(address).startswith(b"-NOAUTH")

    # The file is sound by itself, but the old listener would stay open.
    proxy.reload(listen=proxy.address, default_client=PASSWORD)
    proxy.wait_for_log("reload failed")
    assert first_reply(address).startswith(b"-NOAUTH")

    with Client(address) as stranger:
        assert stranger("GET", "a").code == "NOAUTH"
        config = shard.folder / "server.conf"
        config.write_text(
            config.read_text().replace("requirepass secret", "user default on nopass +@all ~* &*")
        )
        shard.login = {}
        shard.restart()
        proxy.wait_for_log("refusing new clients beyond loopback")
        assert first_reply(address).startswith(b"-DENIED")
        assert stranger("GET", "a").code == "NOAUTH"
