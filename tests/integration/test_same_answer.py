"""The proxy's bytes against those of one real server."""

import random
import socket
from typing import Iterator

import pytest

from harness import Argument, Client, Command, Deployment, encode

# S, H, L, T, Z and X stand for a key that usually holds that type, and K for any of those. A `+`
# keeps it in the slot of the key before. V is a value, N a small integer and F a field.
TEMPLATES = """
    SET S V | SET S V NX GET | GET S | GETDEL S | APPEND S V | STRLEN S | INCR S | INCRBY S N
    INCRBYFLOAT S 0.25 | GETRANGE S N N | SETRANGE S 3 V | SETBIT S 9 1 | BITCOUNT S
    GETEX S PERSIST | ECHO V
    BITFIELD S OVERFLOW FAIL INCRBY u2 0 N | MGET S K S S | MSET S V S V S V | MSET S V S | MGET S
    DEL K K | UNLINK K | EXISTS K K K K | TOUCH K K | TYPE K | RENAME K K+ | COPY K K+ | PERSIST K
    EXPIREAT K 4102444800 | EXPIRETIME K | MSETNX S V S+ V | PFADD S V | PFCOUNT S | LCS S S+
    HSET H F V | HGET H F | HMGET H F F | HINCRBY H F N | HDEL H F | HLEN H | HEXISTS H F
    LPUSH L V V | RPUSH L V | LPOP L | RPOP L 2 | LRANGE L 0 -1 | LMOVE L L+ LEFT RIGHT | LPOS L V
    LMPOP 2 L L+ LEFT | SORT L ALPHA | SADD T N N | SMEMBERS T | SISMEMBER T N | SINTERCARD 2 T T+
    SMOVE T T+ N | ZADD Z N F | ZINCRBY Z 1.5 F | ZRANGE Z 0 -1 WITHSCORES | ZSCORE Z F | ZPOPMIN Z
    ZUNIONSTORE Z 2 Z+ Z+ | ZMPOP 1 Z MAX | GEOADD Z 13.4 52.5 F | GEOPOS Z F | GEODIST Z F F
    XADD X 7-* F V | XRANGE X - + | XLEN X | XREAD COUNT 2 STREAMS X X+ 0 0 | XGROUP CREATE X g 0
    XREADGROUP GROUP g streams STREAMS X > | XACK X g 7-0 | OBJECT ENCODING K | PING | PING V
    GET | GET S S | NOSUCH V V | OBJECT NOSUCH K | OBJECT | ZUNIONSTORE Z 9 Z+ | EVAL return -1
    EVAL return{KEYS[1],{1,{ARGV[1],{}},false},{err='E_x'}} 1 K V | EVAL return{double=1.5} 0
    EVAL return{map={a={set={b=true}}}} 1 K | EVAL return{big_number='123'} 1 K | EXEC | DISCARD
    BLPOP L nonsense | BLPOP L -1 | UNWATCH | SELECT 0 | SELECT x | HELLO 4 | HELLO x | HELLO 2 WHAT
"""
COMMANDS = [
    text.split() for line in TEMPLATES.split("\n") for text in line.split("|") if text.strip()
]
# These stay in one slot, and answer alike inside a transaction.
QUEUEABLE = [words for words in COMMANDS if words[0] not in ("HELLO", "EXEC", "DISCARD")] + [
    ["BLPOP", "L", "0"],
    ["MULTI"],
    ["WATCH", "K"],
]


class Generator:
    def __init__(self, seed: int, databases: int) -> None:
        self.chance = random.Random(seed)
        self.databases = databases
        self.tag = 0

    def commands(self, count: int) -> Iterator[Command]:
        for _ in range(count):
            roll = self.chance.random()
            if roll < 0.05:
                yield from self.transaction()
            elif roll < 0.06:
                yield ("SELECT", self.chance.randrange(self.databases))
            else:
                yield [self.word(word, False) for word in self.chance.choice(COMMANDS)]

    def transaction(self) -> Iterator[Command]:
        self.tag = self.chance.randrange(8)
        if self.chance.random() < 0.3:
            yield ("WATCH", self.word("S", True))
            yield ("APPEND", self.word("S", True), "x")
        yield ("MULTI",)
        for _ in range(self.chance.randrange(5)):
            yield [self.word(word, True) for word in self.chance.choice(QUEUEABLE)]
        if self.chance.random() < 0.1:
            yield ("SELECT", self.chance.randrange(self.databases))
            yield ("INCR", self.word("S", True))
        yield ("DISCARD" if self.chance.random() < 0.1 else "EXEC",)

    def word(self, word: str, same_slot: bool) -> Argument:
        chance = self.chance
        if word == "V":
            return chance.randbytes(chance.choice([0, 1, 1, 2, 9, 60]))
        if word in ("N", "F"):
            return chance.randrange(-2, 6)
        if word.rstrip("+") not in list("SHLTZXK"):
            return (
                "".join(c.swapcase() if chance.random() < 0.1 else c for c in word)
                if word.isupper()
                else word
            )
        if not same_slot and not word.endswith("+"):
            self.tag = chance.randrange(8)
        kind = chance.choice("SHLTZX") if word[0] == "K" or chance.random() < 0.02 else word[0]
        return b"\xff\r\n{%d}%b%d" % (self.tag, kind.encode(), chance.randrange(2))


def send_in_pieces(client: Client, data: bytes, chance: random.Random) -> None:
    while data:
        size = chance.choice([1, 2, 7, 40, 300, 5000])
        client.send_raw(data[:size])
        data = data[size:]


@pytest.mark.workers
@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.deploy(spares=0)
def test_random_pipelines_get_one_servers_bytes(deployment: Deployment, protocol: int) -> None:
    proxy = deployment.client(protocol=protocol)
    single = deployment.lab.server().client(protocol=protocol)
    generator = Generator(protocol, databases=1 if deployment.is_cluster else 3)
    for _ in range(60):
        commands = list(generator.commands(generator.chance.randrange(1, 300)))
        data = b"".join(encode(*command) for command in commands)
        single.send_raw(data)
        send_in_pieces(proxy, data, generator.chance)
        for command in commands:
            assert proxy.read_raw() == single.read_raw(), command


RAW_INPUTS = [
    b"SET a 1\r\nGET a\nMGET a b\r\n",
    b'SET "a b" "\\x41\\n\\q\\xZ"\r\nGET \'a b\'\r\n  ECHO \t \'it\\\'s\'\r\nECHO a"b c"\r\n',
    b"\r\n\n*0\r\n*-1\r\n*-7\r\nPING\r\n",
    b"GET a\r\nQUIT\r\nGET a\r\n",
    b"MULTI\r\nQUIT\r\n",
    b"SELECT 1\r\nSET a 2\r\nMULTI\r\nRESET\r\nGET a\r\nSELECT 16\r\n",
    b"MULTI\r\nEXEC x\r\nEXEC\r\n",
    encode("a\r\nb" * 50, "c\0d", "e" * 200, "f"),
    encode("", "x"),
    *(
        b"INCR b\r\nINCR a\r\n" + fault
        for fault in (
            *(b"*abc\r\n", b"*+1\r\n", b"*01\r\n", b"*2147483648\r\n", b"*1\r\n$-1\r\n"),
            *(b"*1\r\n$536870913\r\n", b"*1\r\n:1\r\n", b"*1\r\n$01\r\n", b"*1\r\n\r\n"),
            *(b'GET "a\r\n', b"x" * 66000, b"*" + b"1" * 66000),
        )
    ),
]


@pytest.mark.deploy(spares=0)
def test_inline_and_malformed_input_gets_one_servers_bytes(plain: Deployment) -> None:
    single = plain.lab.server()
    for data in RAW_INPUTS:
        answers = []
        for client in (plain.client(), single.client()):
            client.send_raw(data)
            client.socket.shutdown(socket.SHUT_WR)
            answers.append(client.read_until_closed())
        assert answers[0] == answers[1] != b"", data[:60]


@pytest.mark.deploy(spares=0)
def test_a_protocol_error_closes_the_connection(plain: Deployment) -> None:
    client = plain.client()
    client.send_raw(b"INCR a\r\n*x\r\nINCR a\r\n")
    assert client.read_until_closed() == b":1\r\n-ERR Protocol error: invalid multibulk length\r\n"


@pytest.mark.deploy(shards=1, spares=0)
def test_nothing_a_client_sends_disturbs_a_shared_link(plain: Deployment) -> None:
    bystander = plain.client()
    assert bystander("INCR", "n") == 1
    links = {link["id"] for link in plain.shards[0].client().client_list() if link["name"]}
    inputs = [
        *(b"CLIENT REPLY OFF", b"CLIENT REPLY SKIP", b"REPLCONF ACK 1", b"REPLCONF GETACK *"),
        *(b"MONITOR", b"SYNC", b"PSYNC ? -1", b"SCRIPT DEBUG SYNC", b"CLIENT PAUSE 99999"),
        *(b"SELECT 3", b"HELLO 3", b"RESET", b"QUIT", b"MULTI", b"WATCH n", b"ASKING"),
        *(b"UNSUBSCRIBE a b", b"SUBSCRIBE a b", b"BLPOP l 0", b"WAIT 9 0", b"POST /", b"Host: x"),
        *(
            b"XREAD BLOCK 0 STREAMS s $",
            b"GET a\0b",
            b"*0",
            b"*1\r\n$4\r\nTIMEx",
            b"DEBUG SLEEP 99",
        ),
        *(b"CLIENT KILL TYPE normal SKIPME no LADDR x", b"CLIENT TRACKING ON", b"SHUTDOWN NOSAVE"),
    ]
    count = 1
    for data in inputs:
        for wrapped in (data + b"\r\n", b"MULTI\r\n" + data + b"\r\nEXEC\r\n"):
            with plain.client() as offender:
                offender.send_raw(wrapped)
                offender.has_input(within=0.02)
                count += 1
                assert bystander.pipeline([("INCR", "n"), ("GET", "x")]) == [count, None], wrapped
    assert links <= {link["id"] for link in plain.shards[0].client().client_list()}


@pytest.mark.deploy(spares=0)
def test_a_deeply_nested_reply(plain: Deployment) -> None:
    client = plain.client()
    client.send("EVAL", "local t = {7} for i = 1, 499 do t = {t} end return t", 1, "a")
    client.expect(b"*1\r\n" * 500 + b":7\r\n")


@pytest.mark.deploy(spares=0)
def test_hello_describes_one_standalone_server(deployment: Deployment) -> None:
    client = deployment.client()
    hello = client("HELLO", 3, "SETNAME", "w1")
    assert (hello[b"proto"], hello[b"mode"], hello[b"role"]) == (3, b"standalone", b"master")
    assert hello[b"version"].decode() == deployment.shards[0].info()["redis_version"]
    client.ok("HSET", "h", "f", "v")
    assert client("HGETALL", "h") == {b"f": b"v"}
    assert deployment.client()("HGETALL", "h") == [b"f", b"v"]
