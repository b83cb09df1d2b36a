"""`python -m retrylab.servers.rabbitmq FOLDER` installs RabbitMQ there, as the hub's image does."""

import sys
from pathlib import Path

from retrylab.servers.rabbitmq.private import fetch

if __name__ == "__main__":
    fetch(Path(sys.argv[1]))
