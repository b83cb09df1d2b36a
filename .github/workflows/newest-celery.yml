# A failure here means that a new release has made a lesson, or the versions table, stale.
name: Newest Celery

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.x"
      - run: sudo apt-get update && sudo apt-get install --yes redis-server
      - run: make setup
      - name: Insist on the newest release, even if another dependency holds it back
        run: .venv/bin/uv pip install --python .venv/bin/python --upgrade celery
      - run: make --keep-going test-notebooks test-versions
