"""Bring the expiry of a namespace's Redis keys nearer, skip after skip.

With few keys, each skip ages them all. With many, that would make a long run quadratic. Redis then
tells us of each new expiry, and a key is aged only once it is behind by a hundredth of its life.
"""

import contextlib
import heapq
from typing import Any

import redis

from retrylab.servers.client import connect
from retrylab.servers.keyspace import Keyspace
from retrylab.servers.redis.own import moved

MANY_KEYS = 100
TOLERANCE = 0.01

# kombu renews its bindings for as long as a worker lives.
_AGE = """
local function age(key, milliseconds, tolerance)
  local left = redis.call('PTTL', key)
  if left < 0 or string.find(key, '_kombu.binding', 1, true) then return 0 end
  if milliseconds < left * tolerance then return left end
  redis.call('PEXPIRE', key, string.format('%d', left - milliseconds))
  return 0
end
local databases = redis.call('HVALS', KEYS[1])
"""
_AGE_ALL = f"""{_AGE}
local count = 0
for _, database in ipairs(databases) do
  redis.call('SELECT', database)
  for _, key in ipairs(redis.call('KEYS', '*')) do count = count + 1 + age(key, ARGV[1] + 0, 0) end
end
return count
"""
_AGE_MOVED = f"""{_AGE}
for database in string.gmatch(redis.call('INFO', 'keyspace'), 'db(%d+):') do
  redis.call('SELECT', database)
  for _, key in ipairs(redis.call('KEYS', '*')) do age(key, ARGV[1] + 0, 0) end
end
"""
# Given a database, a key and milliseconds for each, it returns the life of those that can wait.
_AGE_SOME = f"""{_AGE}
local is_ours, lives = {{}}, {{}}
for _, database in ipairs(databases) do is_ours[database] = true end
for at = 1, #ARGV, 3 do
  redis.call('SELECT', ARGV[at])
  lives[#lives + 1] = is_ours[ARGV[at]] and age(ARGV[at + 1], ARGV[at + 2] + 0, {TOLERANCE}) or 0
end
return lives
"""
_NEW_EXPIRY = [f"__keyevent@*__:{event}" for event in ("expire", "restore", "*_to")]

_Key = tuple[bytes, bytes]  # with its database's number


class Expiries:
    def __init__(self, keys: Keyspace) -> None:
        self._keys = keys
        self._has_many = False
        self._news: Any = None
        self._total = 0.0  # the milliseconds skipped so far
        self._aged_to: dict[_Key, float] = {}  # the total, for each key that is behind
        self._due: list[tuple[float, _Key, float]] = []  # a heap, by the total at which to age it

    def age_all(self, seconds: float) -> None:
        self._has_many = self._run(_AGE_ALL, self._pass(seconds)) > MANY_KEYS

    def age(self, seconds: float) -> None:
        """Age the keys that need it. Only a process that makes every skip can call this."""
        if self._news:
            with contextlib.suppress(redis.ConnectionError):  # as for more news than Redis keeps
                return self._age_some(seconds)
        self.close()
        if self._has_many:
            self._keys.redis.config_set("notify-keyspace-events", "Eg")
            self._news = connect(self._keys.url, as_text=False).pubsub()
            self._news.psubscribe(*_NEW_EXPIRY)
            self._news.get_message(timeout=10)
        return self.age_all(seconds)  # which makes news of every key

    def _age_some(self, seconds: float) -> None:
        keys = set()
        while news := self._news.get_message():
            if news["type"] != "pmessage":
                continue
            key = news["channel"].removeprefix(b"__keyevent@").partition(b"_")[0], news["data"]
            self._aged_to[key] = self._total
            keys.add(key)
        self._pass(seconds)
        while self._due and self._due[0][0] <= self._total:
            _, key, aged_to = heapq.heappop(self._due)
            if self._aged_to.get(key) == aged_to:
                keys.add(key)
        behind = [part for key in keys for part in (*key, self._total - self._aged_to[key])]
        for key, life in zip(keys, self._run(_AGE_SOME, *behind) if keys else (), strict=True):
            if life:
                aged_to = self._aged_to[key]
                heapq.heappush(self._due, (aged_to + life * TOLERANCE, key, aged_to))
            else:
                del self._aged_to[key]

    def _pass(self, seconds: float) -> int:
        """Add to the total. Return the whole milliseconds, so that no rounding adds up."""
        before, self._total = self._total, self._total + seconds * 1000
        self.age_moved(milliseconds := round(self._total) - round(before))
        return milliseconds

    def age_moved(self, milliseconds: int) -> None:
        """Age the keys of the namespace's own servers. One that is down is aged on its return."""
        lab, owed = self._keys.redis, self._keys.key("time owed")
        for address, url in moved(self._keys).items():
            behind = lab.hincrby(owed, address, milliseconds)
            with contextlib.suppress(redis.RedisError), connect(url) as server:
                server.eval(_AGE_MOVED, 1, "", behind)
                lab.hincrby(owed, address, -behind)

    def _run(self, script: str, *arguments: Any) -> Any:
        return self._keys.redis.eval(script, 1, self._keys.key("databases"), *arguments)

    def close(self) -> None:
        if self._news:
            self._news.close()
        self._news, self._aged_to, self._due = None, {}, []
