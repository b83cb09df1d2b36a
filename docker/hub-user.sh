#!/bin/sh
# A JupyterHub user's server. The home folder is a volume, so the lessons are copied at start.
set -eu
# A runtime that was given this as its working directory has made it, empty, as root.
[ -w "$HOME/lessons" ] || rmdir "$HOME/lessons" 2>/dev/null || true
retrylab copy "$HOME/lessons"
cd "$HOME/lessons"
exec jupyterhub-singleuser "$@"
