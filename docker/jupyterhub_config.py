"""A JupyterHub that gives each learner a container of the course's image. See book/hub.md."""

import os

import docker

c = get_config()  # noqa: F821

NAME = os.environ.get("RETRYLAB_HUB_NETWORK", "retrylab-hub")
network = docker.from_env().networks.get(NAME)

# Learners sign up with a password of their own, and the admin approves each one.
c.JupyterHub.authenticator_class = "native"
c.Authenticator.admin_users = {os.environ["RETRYLAB_HUB_ADMIN"]}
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
    "cap_drop": ["ALL"],
    "security_opt": ["no-new-privileges:true"],
    "pids_limit": 1024,
}
# A whole class starts at once.
c.Spawner.start_timeout = c.Spawner.http_timeout = 180
