from _docker import docker


def mounted_as_home(volume):
    return f"--mount=type=volume,source={volume},target=/home/learner,volume-nocopy"


def make_like_kubernetes(volume, image, *folders):
    """A volume that the learner may write but does not own, with nothing of the image in it."""
    # lost+found, as on a new disk, also keeps Docker from ever filling it from the image.
    script = 'cd /home/learner; chmod 777 .; mkdir lost+found "$@"'
    as_root = ("--rm", "--network=none", "--user=0", "--workdir=/", mounted_as_home(volume))
    docker("run", *as_root, image, "sh", "-ec", script, "sh", *folders)
