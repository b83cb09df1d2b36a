"""A real JupyterHub, run with the shipped configuration, and the people who use it."""

import secrets
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import quote

import requests
from _docker import docker
from _jupyter import Command, Jupyter, running, wait_for

from retrylab.learner.shipped import SHIPPED
from retrylab.servers.process import free_ports


@dataclass
class Hub:
    url: str
    network: str
    command: Command


class Person:
    """One person at the hub's own sign-up and log-in forms."""

    def __init__(self, hub, name):
        self.hub, self.name, self.password = hub, name, secrets.token_hex(8)
        self.session = requests.Session()

    def submit(self, page, **fields):
        self.session.get(f"{self.hub}/hub/login", allow_redirects=False)
        fields["_xsrf"] = self.session.cookies["_xsrf"]
        return self.session.post(f"{self.hub}/hub/{page}", data=fields, allow_redirects=False)

    def sign_up(self):
        passwords = dict.fromkeys(
            ["signup_password", "signup_password_confirmation"], self.password
        )
        self.submit("signup", username=self.name, **passwords).raise_for_status()

    def log_in(self, password=None):
        response = self.submit("login", username=self.name, password=password or self.password)
        return response.is_redirect

    def approve(self, other):
        self.session.get(f"{self.hub}/hub/authorize/{quote(other.name)}").raise_for_status()

    def api(self, method, path, about=None, **body):
        self.session.get(f"{self.hub}/hub/home")
        headers = {"X-XSRFToken": self.session.cookies["_xsrf"]}
        url = f"{self.hub}/hub/api/users/{quote((about or self).name)}{path}"
        response = self.session.request(method, url, headers=headers, json=body or None)
        response.raise_for_status()
        return response.json() if response.content else None

    def start_server(self):
        self.api("POST", "/server")
        wait_for(lambda: self.api("GET", "")["server"], 180)
        return Jupyter(f"{self.hub}/user/{self.name}", self.api("POST", "/tokens")["token"])

    def stop_server(self):
        self.api("DELETE", "/server")
        wait_for(lambda: not self.api("GET", "")["servers"])


@contextmanager
def _network():
    name = f"retrylab-hub-{secrets.token_hex(4)}"
    docker("network", "create", "--opt=com.docker.network.bridge.enable_icc=false", name)
    try:
        yield name
    finally:
        for kind, listing in [("container", ["ls", "--all"]), ("volume", ["ls"])]:
            for item in docker(kind, *listing, "--quiet", f"--filter=name={name}").split():
                docker(kind, "rm", "--force", item)
        docker("network", "rm", name)


@contextmanager
def starting_hub(folder, image, **settings):
    url = f"http://127.0.0.1:{free_ports(1)[0]}"
    command = [
        *(sys.executable, "-m", "jupyterhub", f"--config={SHIPPED}/docker/jupyterhub_config.py"),
        f"--JupyterHub.bind_url={url}",
        f"--JupyterHub.hub_port={free_ports(1)[0]}",
        f"--ConfigurableHTTPProxy.api_url=http://127.0.0.1:{free_ports(1)[0]}",
    ]
    settings = {"RETRYLAB_HUB_ADMIN": "teacher", "RETRYLAB_IMAGE": image} | settings
    with (
        _network() as network,
        running(command, folder, settings | {"RETRYLAB_HUB_NETWORK": network}) as started,
    ):
        try:
            yield Hub(url, network, started)
        finally:
            print(started.log.read_text())


def admin_of(hub):
    hub.command.printed("JupyterHub is now running", 120)
    teacher = Person(hub.url, "teacher")
    teacher.sign_up()
    assert teacher.log_in()
    return teacher


def admit(teacher, name):
    learner = Person(teacher.hub, name)
    learner.sign_up()
    assert not learner.log_in(), "let in before the admin approved"
    teacher.approve(learner)
    assert not learner.log_in("not the password")
    assert learner.log_in()
    return learner


@contextmanager
def tab_of(person, browser, path="/hub/home"):
    """Logged in through the hub's form, in a browser of their own."""
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        context.set_default_timeout(90_000)
        # JupyterLab would answer these by asking other hosts.
        for request in ("extensions", "news", "update"):
            context.route(f"**/lab/api/{request}*", lambda route: route.abort())
        page = context.new_page()
        page.goto(person.hub + path)
        page.locator("[name=username]").fill(person.name)
        page.locator("[name=password]").fill(person.password)
        page.locator("[name=password]").press("Enter")
        page.wait_for_url(lambda url: "/hub/login" not in url)
        yield page
