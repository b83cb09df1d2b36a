#!/bin/bash
# Builds the image retrylab-stand-in, which takes the place of the official Python, Redis,
# RabbitMQ and PostgreSQL images on a machine that reaches no image registry. Needs root,
# debootstrap, micromamba and `make setup`.
set -euo pipefail
cd "$(dirname "$0")/.."
bin=${VENV:-.venv}/bin
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT

if ! docker image inspect retrylab-stand-in:debian >/dev/null 2>&1; then
    debootstrap --variant=minbase --include=python3,python3-venv,redis-server bookworm "$work/root"
    tar -C "$work/root" --exclude='./var/cache/apt/archives/*.deb' -c . |
        docker import - retrylab-stand-in:debian
fi

# The image installs from these wheels alone, so docker/Dockerfile builds with no network.
mkdir "$work/context"
for celery in celery celery==5.2.7; do
    cp constraints.txt "$work/requirements.txt" # uv keeps each of these pins that fits
    echo "$celery" |
        "$bin/uv" pip compile --quiet --python-version 3.11.2 --extra hub-user --group installers \
            --output-file "$work/requirements.txt" pyproject.toml -
    "$bin/python" -m pip download --quiet --no-deps --only-binary :all: --python-version 3.11.2 \
        --requirement "$work/requirements.txt" --dest "$work/context/wheels"
done

# Debian's own RabbitMQ is too old for the lessons.
micromamba create --quiet --yes --channel conda-forge --prefix "$work/context/rabbitmq" \
    --relocate-prefix /opt/rabbitmq "rabbitmq-server=4.2"
micromamba create --quiet --yes --channel conda-forge --prefix "$work/context/postgres" \
    --relocate-prefix /opt/postgres "postgresql=17"

cat >"$work/context/Dockerfile" <<'DOCKERFILE'
FROM retrylab-stand-in:debian
RUN cp /usr/bin/redis-server /usr/bin/redis-cli /usr/local/bin/ && install -d -o redis /data
COPY rabbitmq /opt/rabbitmq
COPY postgres /opt/postgres
COPY wheels /wheels
ENV PATH=/usr/local/bin:/usr/local/sbin:/usr/bin:/usr/sbin:/bin:/sbin:/opt/rabbitmq/bin:/opt/postgres/bin \
    LANG=C.UTF-8 PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels UV_OFFLINE=1 UV_FIND_LINKS=/wheels
DOCKERFILE
docker build --quiet --tag retrylab-stand-in "$work/context"
