"""Servers that stand for a user's own."""

import contextlib
from urllib.parse import urlsplit

import psycopg

from retrylab.servers.addresses import lab_servers
from retrylab.servers.postgres.private import PrivatePostgres
from retrylab.servers.redis.private import PrivateRedis


@contextlib.contextmanager
def users_redis():
    """Yield the URL of a running Redis that this process does not take for the lab's."""
    server = PrivateRedis()
    url = server.start()
    lab_servers.remove(("localhost", urlsplit(url).port, urlsplit(url).password))
    try:
        yield url
    finally:
        server.stop()


@contextlib.contextmanager
def users_postgres():
    """Yield the URL of a running PostgreSQL, which is no namespace's."""
    with contextlib.closing(PrivatePostgres()) as server:
        server.start()
        yield server.url


def query(url, sql):
    """Run one statement, and return the first column of its rows."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return [row[0] for row in cursor] if cursor.description else []


def tables_in(url):
    return query(url, "SELECT relname FROM pg_stat_user_tables")
