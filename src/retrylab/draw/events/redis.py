"""Rows and sentences for the commands that a task sends through `redis_client`."""

from itertools import pairwise

from retrylab.draw.description import Description, describes_in_attempt
from retrylab.draw.row import Lane, Rank, Row
from retrylab.trace import events as ev


@describes_in_attempt(ev.Command)
def _command(event: ev.Command, *_: object) -> Description:
    name, *arguments = event.words
    outcome = _outcome(name, [_quoted(word) for word in arguments], event.reply)
    row = Row(Lane.worker, Lane.bookkeeping, f"{name}: {outcome}", rank=Rank.story)
    return Description(row, f"{event.within or 'The task'} sends {name} to Redis: {outcome}")


def _quoted(word: str) -> str:
    return word if word.isdigit() or word.startswith("b'") else f"'{word}'"


def _outcome(name: str, arguments: list[str], reply: str) -> str:
    """Say what a common command did or found. Any other is given with its reply."""
    found = reply not in ("0", "False", "None")
    match name, *arguments:
        case "GET", key:
            return f"{key} is {'not set' if reply == 'None' else reply}"
        case "SET" | "SETNX", key, value, *options if {"'GET'", "'XX'"}.isdisjoint(options):
            lasts = "".join(f" for {n} s" for option, n in pairwise(options) if option == "'EX'")
            return f"{key} is set to {value}{lasts}" if found else f"{key} is already set"
        case "EXISTS", key:
            return f"{key} {'exists' if found else 'does not exist'}"
        case "DEL", key:
            return f"{key} {'is deleted' if found else 'does not exist'}"
        case "INCRBY" | "DECRBY", key, _:
            return f"{key} is now {reply}"
        case "RPUSH" | "LPUSH", key, value:
            return f"{value} is added to {key}, which now has {reply}"
        case "SADD", key, member:
            return f"{member} is {'added to' if found else 'already in'} {key}"
        case "SISMEMBER", key, member:
            return f"{member} is {'in' if found else 'not in'} {key}"
        case "SREM" | "HDEL", key, member:
            return f"{member} is {'removed from' if found else 'not in'} {key}"
        case "HSET" | "HSETNX", key, field, value:
            is_set = found or name == "HSET"
            return f"{field} in {key} is {f'set to {value}' if is_set else 'already set'}"
    return f"the reply{' to ' if arguments else ''}{', '.join(arguments)} is {reply}"
