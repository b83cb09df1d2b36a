# One image serves as the worker, as JupyterLab, as a JupyterHub user's server and as the dev
# container. Both bases must be the same Debian release, because Redis is copied across.
ARG RETRYLAB_PYTHON_IMAGE=python:3.11-slim-bookworm
ARG RETRYLAB_REDIS_IMAGE=redis:7.4-bookworm

FROM ${RETRYLAB_REDIS_IMAGE} AS redis

FROM ${RETRYLAB_PYTHON_IMAGE}
COPY --from=redis /usr/local/bin/redis-server /usr/local/bin/redis-cli /usr/local/bin/
ENV VIRTUAL_ENV=/opt/retrylab PATH=/opt/retrylab/bin:$PATH:/opt/rabbitmq/bin UV_NO_CACHE=1
RUN useradd --create-home --uid 1000 --shell /bin/bash learner \
    && python3 -m venv /opt/retrylab \
    && /opt/retrylab/bin/pip install --no-cache-dir uv dumb-init

# The dependencies come first, so that an edited lesson does not install them again.
ARG CELERY=
COPY pyproject.toml /course/
RUN uv pip install --compile-bytecode -r /course/pyproject.toml --extra hub-user "celery${CELERY:+==$CELERY}"
COPY . /course/
RUN uv pip install --no-deps /course \
    && python -m compileall -q /opt/retrylab/lib/python3*/site-packages/retrylab \
    && install -m 755 /course/docker/*.sh /usr/local/bin/
# On a hub, each learner's own RabbitMQ. Compose has a service for it, and leaves this out.
ARG RABBITMQ=yes
RUN if [ "$RABBITMQ" = yes ] && ! command -v rabbitmq-server; then \
        RATTLER_CACHE_DIR=/tmp/rattler python -m retrylab.servers.rabbitmq /opt/rabbitmq \
        && rm -rf /tmp/rattler; \
    fi
# JupyterLab's terminal is a login shell, and /etc/profile resets PATH.
RUN echo 'PATH=/opt/retrylab/bin:$PATH:/opt/rabbitmq/bin' >/etc/profile.d/retrylab.sh

USER 1000:1000
ENV USER=learner SHELL=/bin/bash JUPYTER_CONFIG_PATH=/course/src/retrylab/learner/jupyter
# No deeper: inside an empty home volume, the runtime would make the folder as root.
WORKDIR /home/learner
ENTRYPOINT ["dumb-init", "--single-child", "--"]
CMD ["hub-user.sh"]
