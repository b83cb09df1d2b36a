"""`python -m retrylab.servers.postgres FOLDER` installs PostgreSQL there, for the hub's image."""

import sys
from pathlib import Path

from retrylab.servers.postgres.private import fetch

if __name__ == "__main__":
    fetch(Path(sys.argv[1]))
