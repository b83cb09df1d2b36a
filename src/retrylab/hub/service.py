"""The JupyterHub service: a page for admins, and an inbox for the learners' reports."""

import asyncio
import json
import os
import secrets
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from jupyterhub.services.auth import HubAuth, HubOAuth, HubOAuthCallbackHandler, HubOAuthenticated
from tornado import web
from tornado.httpclient import AsyncHTTPClient

from retrylab.course.model import Question
from retrylab.hub import COURSE, INBOX
from retrylab.hub.report import LARGEST_REPORT, decode_report
from retrylab.hub.room import ReceivedReport, Room, summarise_room
from retrylab.hub.view import render_page, render_room
from retrylab.learner.syllabus import OURS, Syllabus, read_syllabus


class ReportStore:
    """Each learner's last report. It is not stored, since a running server soon sends another."""

    def __init__(self, syllabus: Syllabus) -> None:
        self.received: dict[str, ReceivedReport] = {}
        self._lessons = syllabus.lessons
        self._questions = {
            name: syllabus.find(name, Question)
            for chapter in self._lessons
            for name in chapter.questions
        }

    async def room(self) -> Room:
        reports = {name: self.received.get(name) for name in await _attendees()}
        return summarise_room(self._lessons, self._questions, reports, time.time())


async def _attendees() -> list[str]:
    """List the hub's users, without the admins, whose demonstration would count as a vote."""
    headers = {
        "Authorization": f"token {os.environ['JUPYTERHUB_API_TOKEN']}",
        "Accept": "application/jupyterhub-pagination+json",
    }
    names: list[str] = []
    following = {"offset": 0}
    while following:
        url = f"{os.environ['JUPYTERHUB_API_URL']}/users?offset={following['offset']}"
        page = json.loads((await AsyncHTTPClient().fetch(url, headers=headers)).body)
        names += [user["name"] for user in page["items"] if not user["admin"]]
        following = page["_pagination"]["next"]
    return names


class Inbox(web.RequestHandler):
    async def put(self) -> None:
        # The token says whose report this is, so nobody can report for another.
        sender = await self.settings["senders"].get_user(self, sync=False)
        if not sender or sender["kind"] != "user":
            raise web.HTTPError(403)
        report = decode_report(self.request.body)
        self.settings["store"].received[sender["name"]] = ReceivedReport(report, time.time())
        self.set_status(204)


class UncachedOAuth(HubOAuth):  # type: ignore[misc]
    """Asks the hub on every request, as its cache would trust a former admin for five minutes."""

    def user_for_token(self, token: str, **options: Any) -> Any:
        return super().user_for_token(token, **options | {"use_cache": False})


class OAuthCallback(HubOAuthCallbackHandler):  # type: ignore[misc]
    hub_auth_class = UncachedOAuth


class AdminHandler(HubOAuthenticated, web.RequestHandler):  # type: ignore[misc]
    hub_auth_class = UncachedOAuth

    async def prepare(self) -> None:
        self.set_header("Cache-Control", "no-store")
        # Asked first, or `current_user` would block the inbox.
        if not await self.hub_auth.get_user(self, sync=False):
            self.refuse_anonymous()
        elif not (self.current_user and self.current_user.get("admin")):
            raise web.HTTPError(403)

    def refuse_anonymous(self) -> None:
        raise web.HTTPError(401)

    def switches(self) -> dict[str, bool]:
        return {name: self.get_argument(name, "") == "on" for name in ("names", "answers")}


class Page(AdminHandler):
    def refuse_anonymous(self) -> None:
        self.redirect(self.get_login_url())

    async def get(self) -> None:
        nonce = secrets.token_urlsafe()
        self.set_header(
            "Content-Security-Policy",
            f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}';"
            " connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
        )
        values = {"nonce": nonce, "xsrf": self.xsrf_token.decode(), "hub": self.hub_auth.hub_prefix}
        self.write(render_page(await self.settings["store"].room(), **values, **self.switches()))


class RoomUpdate(AdminHandler):
    async def get(self) -> None:
        self.write(render_room(await self.settings["store"].room(), **self.switches()))


def _log_refusals(handler: web.RequestHandler) -> None:
    # Without the query, which can hold an OAuth code.
    if handler.get_status() >= 400:
        request = handler.request
        print(f"who-is-stuck: {handler.get_status()} {request.method} {request.path}", flush=True)


async def serve() -> None:
    hub = os.getppid()
    store = ReportStore(read_syllabus(Path(os.environ.get(COURSE, OURS))))
    shared: dict[str, Any] = {"store": store, "log_function": _log_refusals}
    prefix = os.environ["JUPYTERHUB_SERVICE_PREFIX"]
    routes: Any = [
        (prefix, Page),
        (f"{prefix}room", RoomUpdate),
        (f"{prefix}oauth_callback", OAuthCallback),
    ]
    applications = {
        "JUPYTERHUB_SERVICE_URL": web.Application(
            routes, cookie_secret=secrets.token_bytes(32), **shared
        ),
        INBOX: web.Application([("/", Inbox)], senders=HubAuth(), **shared),
    }
    for variable, application in applications.items():
        url = urlsplit(os.environ[variable])
        application.listen(url.port or 80, url.hostname, max_body_size=LARGEST_REPORT)
    # Outliving a hub that was killed, this would keep the inbox's port from the next one.
    while os.getppid() == hub:
        await asyncio.sleep(1)


if __name__ == "__main__":
    try:
        asyncio.run(serve())
    except KeyboardInterrupt:  # how the hub stops a service
        raise SystemExit from None
