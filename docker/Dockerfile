# One image serves as the worker, as JupyterLab, as a JupyterHub user's server and as the dev
# container. Both bases must be the same Debian release, because Redis is copied across.
ARG RETRYLAB_PYTHON_IMAGE=python:3.11-slim-bookworm
ARG RETRYLAB_REDIS_IMAGE=redis:7.4-bookworm

FROM ${RETRYLAB_REDIS_IMAGE} AS redis

FROM ${RETRYLAB_PYTHON_IMAGE}
COPY --from=redis /usr/local/bin/redis-server /usr/local/bin/redis-cli /usr/local/bin/
ENV VIRTUAL_ENV=/opt/retrylab UV_NO_CACHE=1 \
    PATH=/opt/retrylab/bin:$PATH:/opt/rabbitmq/bin:/opt/postgres/bin

# Behind a company's proxy: the text of its CA certificate, in PEM, and its package index.
ARG RETRYLAB_CERTIFICATE=
ARG UV_DEFAULT_INDEX
ARG PIP_INDEX_URL=$UV_DEFAULT_INDEX
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt PIP_CERT=/etc/ssl/certs/ca-certificates.crt
RUN printf '%s\n' "$RETRYLAB_CERTIFICATE" >>"$SSL_CERT_FILE"

COPY constraints.txt /course/
RUN useradd --create-home --uid 1000 --shell /bin/bash learner \
    && python3 -m venv /opt/retrylab \
    && pip install --no-cache-dir --only-binary :all: -c /course/constraints.txt uv dumb-init

# The dependencies come first, so that an edited lesson does not install them again.
# For another Celery, uv keeps each pin in its output file that suits it, and replaces the others.
ARG CELERY=
COPY pyproject.toml /course/
RUN cp /course/constraints.txt /opt/retrylab/constraints.txt \
    && set -- --only-binary :all: --extra hub-user \
    && if [ -n "$CELERY" ] && ! grep -qxF "celery==$CELERY" /course/constraints.txt; then \
        echo "celery==$CELERY" | uv pip compile --quiet --no-header "$@" \
            --output-file /opt/retrylab/constraints.txt /course/pyproject.toml -; \
    fi \
    && uv pip install --compile-bytecode "$@" \
        -c /opt/retrylab/constraints.txt -r /course/pyproject.toml
COPY . /course/
RUN uv pip install --no-deps --build-constraints /course/constraints.txt /course \
    && python -m compileall -q /opt/retrylab/lib/python3*/site-packages/retrylab \
    && install -m 755 /course/docker/*.sh /usr/local/bin/
# On a hub, each learner's own servers. Compose has a service for each, and leaves these out.
ARG RABBITMQ=yes
RUN if [ "$RABBITMQ" = yes ] && ! command -v rabbitmq-server; then \
        RATTLER_CACHE_DIR=/tmp/rattler python -m retrylab.servers.rabbitmq /opt/rabbitmq \
        && rm -rf /tmp/rattler; \
    fi
ARG POSTGRES=yes
RUN if [ "$POSTGRES" = yes ] && ! command -v postgres; then \
        RATTLER_CACHE_DIR=/tmp/rattler python -m retrylab.servers.postgres /opt/postgres \
        && rm -rf /tmp/rattler; \
    fi
# JupyterLab's terminal is a login shell, and /etc/profile resets PATH.
RUN echo 'PATH=/opt/retrylab/bin:$PATH:/opt/rabbitmq/bin:/opt/postgres/bin' \
    >/etc/profile.d/retrylab.sh

USER 1000:1000
ENV USER=learner SHELL=/bin/bash JUPYTER_CONFIG_PATH=/course/src/retrylab/learner/jupyter
# No deeper: inside an empty home volume, the runtime would make the folder as root.
WORKDIR /home/learner
ENTRYPOINT ["dumb-init", "--single-child", "--"]
CMD ["hub-user.sh"]
