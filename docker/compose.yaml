# The whole course in containers:  docker compose -f docker/compose.yaml up --build
# `retrylab start --docker` runs only redis and worker, and each other server once it is needed.
name: retrylab

x-locked-down: &locked-down
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: on-failure

x-course: &course
  <<: *locked-down
  image: ${RETRYLAB_IMAGE:-retrylab:compose}
  pull_policy: never
  # as-learner.sh needs these to become the learner, and drops them before it runs anything.
  user: "0:0"
  cap_add: [CHOWN, DAC_OVERRIDE, SETGID, SETPCAP, SETUID]
  entrypoint: [as-learner.sh]
  # The worker runs in the notebook's folder, so both must see it at the same path.
  working_dir: ${RETRYLAB_FOLDER:-/lessons}
  volumes:
    - &lessons
      type: bind
      source: ${RETRYLAB_FOLDER:-../my-lessons}
      target: ${RETRYLAB_FOLDER:-/lessons}
      bind: {create_host_path: true}
    - &owner
      type: bind
      source: ${RETRYLAB_FOLDER:-.}
      target: /run/owner
      read_only: true
    - password:/run/redis:ro
  tmpfs: ["/tmp:mode=1777"]

services:
  redis:
    <<: *locked-down
    image: ${RETRYLAB_REDIS_IMAGE:-redis:7.4-bookworm}
    user: redis
    # The settings go in on standard input, which keeps the password off command lines.
    entrypoint:
      - sh
      - -ec
      - |
        [ -s /data/password ] || od -An -N24 -tx1 -w24 /dev/urandom | tr -d ' ' > /data/password
        exec redis-server - <<SETTINGS
        requirepass $$(cat /data/password)
        databases 4096
        save ""
        maxmemory 256mb
        rename-command FLUSHALL ""
        loglevel warning
        SETTINGS
    volumes: ["password:/data"]
    ports: ["127.0.0.1:${RETRYLAB_REDIS_PORT:-}:6379"]
    healthcheck:
      test: REDISCLI_AUTH=$$(cat /data/password) redis-cli ping | grep -qx PONG
      interval: 2s
      retries: 30

  rabbitmq:
    <<: *locked-down
    profiles: [rabbitmq]  # so that it starts only when it is named
    image: ${RETRYLAB_RABBITMQ_IMAGE:-rabbitmq:4.2}
    user: "999:999"
    environment:
      HOME: /tmp
      RABBITMQ_CONFIG_FILE: /tmp/rabbitmq.conf
      RABBITMQ_ADVANCED_CONFIG_FILE: /tmp/advanced.config
      RABBITMQ_ENABLED_PLUGINS_FILE: /tmp/plugins
      RABBITMQ_MNESIA_BASE: /tmp/data
      RABBITMQ_LOG_BASE: /tmp/log
      RABBITMQ_NODENAME: lab@localhost
      RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: +S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none
      ERL_EPMD_ADDRESS: 127.0.0.1
    entrypoint:
      - sh
      - -ec
      - |
        echo '[rabbitmq_management].' > /tmp/plugins
        echo '[{rabbit, [{channel_tick_interval, 200}]}].' > /tmp/advanced.config
        cat > /tmp/rabbitmq.conf <<SETTINGS
        distribution.listener.interface = 127.0.0.1
        default_user = lab
        default_pass = $$(cat /run/redis/password)
        management_agent.disable_metrics_collector = true
        log.console = true
        log.console.level = error
        log.file = false
        SETTINGS
        exec rabbitmq-server
    volumes: ["password:/run/redis:ro"]
    tmpfs: ["/tmp:mode=1777"]
    ports: ["127.0.0.1::5672", "127.0.0.1::15672"]
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/5672 && </dev/tcp/127.0.0.1/15672"]
      interval: 1s
      retries: 180

  # The server on 5432 stores nothing. Through it, each notebook starts one of its own on another
  # port, which it can stop without touching anybody else's.
  postgres:
    <<: *locked-down
    profiles: [postgres]
    image: ${RETRYLAB_POSTGRES_IMAGE:-postgres:17-bookworm}
    user: nobody
    environment: {LC_ALL: C}
    # The shell stays, to reap the other servers. PostgreSQL would take their ends for crashes.
    entrypoint:
      - sh
      - -ec
      - |
        initdb --username=lab --pwfile=/run/redis/password --auth=scram-sha-256 --encoding=UTF8 \
            --no-sync --wal-segsize=1 /tmp/control
        echo 'host all lab all scram-sha-256' > /tmp/control/pg_hba.conf
        trap exit INT TERM
        postgres -D /tmp/control -h '*' -k '' -c log_min_error_statement=panic &
        wait $$!
    volumes: ["password:/run/redis:ro"]
    tmpfs: ["/tmp:mode=1777"]
    ports: ["127.0.0.1::5432-5464"]
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=lab]
      interval: 1s
      retries: 60

  worker:
    <<: *course
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        - CELERY
        - POSTGRES=no
        - RABBITMQ=no
        - RETRYLAB_CERTIFICATE
        - RETRYLAB_PYTHON_IMAGE
        - RETRYLAB_REDIS_IMAGE
        - UV_DEFAULT_INDEX
    # -P: a learner's own redis.py or celery.py must not break the runner.
    command: [python, -P, -m, retrylab.cells.runner]
    environment: {RETRYLAB_KIND: a container}
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      test: >-
        REDISCLI_AUTH=$$(cat /run/redis/password)
        redis-cli -h redis pubsub numsub retrylab:runner | grep -qx 1
      interval: 2s
      retries: 30

  # Runs a Redis for each notebook that calls `outage`, on one of these ports.
  outages:
    <<: *course
    command: [python, -P, -c, "from retrylab.servers.redis.service import main; main()"]
    ports: ["127.0.0.1::6380-6395"]
    depends_on:
      worker: {condition: service_started}  # which builds the image
      redis: {condition: service_healthy}
    healthcheck:
      test: >-
        REDISCLI_AUTH=$$(cat /run/redis/password)
        redis-cli -h redis pubsub numsub retrylab:outages | grep -qx 1
      interval: 2s
      retries: 30

  jupyter:
    <<: *course
    volumes:
      - *lessons
      - *owner
      - password:/run/redis:ro
      - {type: bind, source: "${RETRYLAB_COURSE:-.}", target: /run/course, read_only: true}
    command:
      - sh
      - -ec
      - retrylab copy . ${RETRYLAB_COURSE:+--course /run/course} && exec jupyter lab "$$@"
      - sh
      - --no-browser
      - --allow-root  # under rootless Docker, root is the learner
      - --ip=0.0.0.0
      - --port=${RETRYLAB_PORT:-8888}
      - --ServerApp.custom_display_url=http://127.0.0.1:${RETRYLAB_PORT:-8888}
    ports: ["127.0.0.1:${RETRYLAB_PORT:-8888}:${RETRYLAB_PORT:-8888}"]
    depends_on:
      worker: {condition: service_healthy}
      outages: {condition: service_healthy}

volumes:
  password:
