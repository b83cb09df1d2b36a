"""Keep the handles of `django-cache` on the lab's Redis after their block."""

import re
from typing import Any
from urllib.parse import urlsplit

from redis.connection import parse_url

from retrylab.servers.addresses import is_kept
from retrylab.servers.namespace import Namespace
from retrylab.servers.redis.databases import database_name

_ABOUT_VALUES = ("serializer", "compressor")  # the other options are for the user's own server


def leave_in_the_lab(backend: Any, namespace: Namespace) -> None:
    """Give the backend a cache of its own, since Django's goes back to the user's server."""
    from django.core.cache import caches

    alias = backend.app.conf.cache_backend or "default"
    kind, settings = type(caches[alias]), caches.settings[alias]
    if not any("redis" in each.__module__ for each in kind.__mro__):
        return
    location, options = settings["LOCATION"], settings.get("OPTIONS", {})
    first = re.split("[;,]", location)[0] if isinstance(location, str) else location[0]
    theirs = {"db": options.get("db"), **parse_url(first)}  # type: ignore[no-untyped-call]
    keep, path = namespace.settings.keep, theirs.get("path")
    if path in keep if path else is_kept(keep, theirs.get("host"), theirs.get("port", 6379)):
        return
    lab = urlsplit(namespace.databases.url_of(database_name(theirs)))
    moved = urlsplit(namespace.databases.moved_to(lab.path[1:]) or lab.geturl())
    options = {name: value for name, value in options.items() if name.lower() in _ABOUT_VALUES}
    cache = kind(moved._replace(path=lab.path).geturl(), settings | {"OPTIONS": options})
    backend.__class__ = type(type(backend).__name__, (type(backend),), {"cache_backend": cache})
