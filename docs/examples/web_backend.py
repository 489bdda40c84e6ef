"""Logins that expire, a Lua rate limiter, a leaderboard and a chat channel.

Usage: web_backend.py [URL [ROUNDS]]
"""

import collections
import secrets
import sys

import redis

USERS = [f"player{number}" for number in range(20)]
LOGIN_SECONDS, MOVES_A_MINUTE = 900, 5

db = redis.Redis.from_url(
    sys.argv[1] if len(sys.argv) > 1 else "redis://127.0.0.1:6380", decode_responses=True
)
rounds = int(sys.argv[2]) if len(sys.argv) > 2 else 5

within_limit = db.register_script(
    """
    local count = redis.call('INCR', KEYS[1])
    if count == 1 then redis.call('EXPIRE', KEYS[1], 60) end
    return count <= tonumber(ARGV[1])
    """
)


def log_in(user: str) -> str:
    token = secrets.token_hex(16)
    with db.pipeline() as transaction:
        transaction.hset(f"login:{token}", "user", user)
        transaction.expire(f"login:{token}", LOGIN_SECONDS)
        transaction.execute()
    return token


def play(token: str, points: int) -> bool:
    user = db.hget(f"login:{token}", "user")
    if not user or not within_limit(keys=[f"moves:{token}"], args=[MOVES_A_MINUTE]):
        return False
    db.zincrby("leaderboard", points, user)
    db.publish("chat", f"{user} scored {points}")
    return True


db.delete("leaderboard")
chat = db.pubsub()
chat.subscribe("chat")
chat.get_message(timeout=30)
scores: collections.Counter[str] = collections.Counter()
for number in range(rounds):
    for points, user in enumerate(USERS, 1):
        token = log_in(user)
        accepted = sum(play(token, points) for _ in range(MOVES_A_MINUTE + 2))
        assert accepted == MOVES_A_MINUTE and 0 < db.ttl(f"login:{token}") <= LOGIN_SECONDS
        scores[user] += points * accepted
        for _ in range(accepted):
            message = chat.get_message(timeout=30)
            assert message and message["data"] == f"{user} scored {points}"

    leaders = db.zrevrange("leaderboard", 0, 2, withscores=True)
    assert leaders == scores.most_common(3)
    print(f"round {number}: the leaders are {leaders}", flush=True)
