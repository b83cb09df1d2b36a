"""A JupyterHub that gives each learner a container of the course's image. See book/hub.md."""

import os
import sys
from pathlib import Path

import docker
from retrylab.errors import LabError
from retrylab.hub import COURSE, INBOX, NOTICE
from retrylab.hub.edition import share_edition
from retrylab.servers.process import free_ports

c = get_config()  # noqa: F821

NAME = os.environ.get("RETRYLAB_HUB_NETWORK", "retrylab-hub")
network = docker.from_env().networks.get(NAME)

# Learners sign up with a password of their own, and the admin approves each one.
c.JupyterHub.authenticator_class = "retrylab.hub.approval.ApprovingAuthenticator"
c.Authenticator.admin_users = set(os.environ["RETRYLAB_HUB_ADMIN"].replace(",", " ").split())
c.Authenticator.allow_all = True
c.NativeAuthenticator.minimum_password_length = 10

# Put a proxy with TLS in front of this address.
c.JupyterHub.bind_url = "http://127.0.0.1:8000"
# The containers reach the hub's API at the host's address on their network.
c.JupyterHub.hub_ip = network.attrs["IPAM"]["Config"][0]["Gateway"]

c.JupyterHub.spawner_class = "docker"
c.DockerSpawner.image = os.environ.get("RETRYLAB_IMAGE", "retrylab")
c.DockerSpawner.pull_policy = "never"
c.DockerSpawner.prefix = NAME
c.DockerSpawner.network_name = NAME
c.DockerSpawner.use_internal_ip = False
c.DockerSpawner.remove = True
c.DockerSpawner.volumes = {"{prefix}-{username}": "/home/learner"}
c.DockerSpawner.mem_limit = "2G"
c.DockerSpawner.extra_host_config = {
    # Docker would remove it in the background, and a quick restart would find its name taken.
    "auto_remove": False,
    "cap_drop": ["ALL"],
    "security_opt": ["no-new-privileges:true"],
    "pids_limit": 1024,
}
# A whole class starts at once.
c.Spawner.start_timeout = c.Spawner.http_timeout = 180

# The facilitator's page. Learners' servers report to it, so it needs no access to them.
inbox = {INBOX: f"http://{c.JupyterHub.hub_ip}:8082/"}
c.Spawner.environment = dict(inbox)
c.JupyterHub.services = [
    {
        "name": "who-is-stuck",
        "command": [sys.executable, "-m", "retrylab.hub.service"],
        "url": f"http://127.0.0.1:{free_ports(1)[0]}",
        "environment": dict(inbox),
        "oauth_no_confirm": True,
    }
]
c.JupyterHub.load_roles = [
    {"name": "who-is-stuck", "services": ["who-is-stuck"], "scopes": ["list:users"]}
]
c.JupyterHub.template_vars = {"announcement": NOTICE}

# A team's edition. Learners get a snapshot, since its folder may hold more, such as .git.
if folder := os.environ.get("RETRYLAB_HUB_COURSE"):
    try:
        snapshot = share_edition(Path(folder), Path.cwd())
    except LabError as error:
        sys.exit(f"RETRYLAB_HUB_COURSE: {error}")
    if snapshot:
        c.DockerSpawner.read_only_volumes = {str(snapshot): "/edition"}
        c.Spawner.environment[COURSE] = "/edition"
        c.JupyterHub.services[0]["environment"][COURSE] = str(snapshot)
