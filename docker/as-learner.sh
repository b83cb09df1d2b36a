#!/bin/sh
# Compose's entry point: gives up root, then runs a command against the lab's servers.
# Compose cannot tell who started it, so the learner is whoever owns the mount at /run/owner.
set -eu
owner=$(stat -c %u:%g /run/owner)

# Docker makes a missing lessons folder as root.
if [ "$(stat -c %u .)" = 0 ] && [ -z "$(ls -A)" ]; then
    chown "$owner" .
fi

# Under rootless Docker, root in here is an ordinary user outside, and the learner stays that user.
root_outside=$(awk '$1 == 0 { print $2 }' /proc/self/uid_map)

keep=-all
if [ "${owner%:*}" = 0 ] && [ "$root_outside" = 0 ]; then
    # The learner is root. Run as an ordinary user who may still write root's files. Everything
    # but the lessons and /tmp is mounted read-only.
    owner=1000:1000
    keep=-all,+dac_override
fi

password=$(cat /run/redis/password)
export RETRYLAB_REDIS_URL="redis://:$password@redis:6379" HOME=/tmp
export RETRYLAB_RABBITMQ_URL="amqp://lab:$password@rabbitmq:5672?admin=15672"
export RETRYLAB_POSTGRES_URL="postgresql://lab:$password@postgres:5432"
exec setpriv --reuid "${owner%:*}" --regid "${owner#*:}" --clear-groups \
    --securebits +no_setuid_fixup --inh-caps "$keep" --ambient-caps "$keep" --bounding-set "$keep" \
    dumb-init --single-child -- "$@"
