"""Stand-ins for two services. They keep their state in Redis, which worker and notebook share."""

from typing import Any


class Mail:
    def __init__(self, redis: Any) -> None:
        self.redis = redis

    def send(self, address: str) -> None:
        self.redis.incr(f"mails to {address}")

    def count(self, address: str) -> int:
        return int(self.redis.get(f"mails to {address}") or 0)


class Crm:
    def __init__(self, redis: Any) -> None:
        self.redis = redis

    def fail(self, calls: int) -> None:
        self.redis.set("CRM failures left", calls)

    def add(self, address: str) -> None:
        if self.redis.decr("CRM failures left") >= 0:
            raise ConnectionError("the CRM is down")
        self.redis.sadd("CRM", address)

    def has(self, address: str) -> bool:
        return bool(self.redis.sismember("CRM", address))
