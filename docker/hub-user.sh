#!/bin/sh
# A JupyterHub user's server. The home folder is a volume, so the lessons are copied at start.
set -eu
retrylab copy "$HOME/lessons"
cd "$HOME/lessons"
exec jupyterhub-singleuser "$@"
