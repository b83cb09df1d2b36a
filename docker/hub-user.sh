#!/bin/sh
# A JupyterHub user's server. The home folder is a volume, so the lessons are copied at start.
set -eu
# A runtime that was given this as its working directory has made it, empty, as root.
[ -w "$HOME/lessons" ] || rmdir "$HOME/lessons" 2>/dev/null || true
if [ -n "${RETRYLAB_COURSE:-}" ]; then
    retrylab copy --course "$RETRYLAB_COURSE" "$HOME/lessons"
else
    retrylab copy --whole-course "$HOME/lessons"
fi
cd "$HOME/lessons"
if [ -n "${RETRYLAB_HUB_INBOX:-}" ]; then
    # For the facilitator's page. -P: a learner's own json.py must not break it.
    python -P -m retrylab.hub.reporter "$HOME/lessons" &
fi
exec jupyterhub-singleuser "$@"
