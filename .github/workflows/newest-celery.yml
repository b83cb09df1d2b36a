# A failure here means that a new release has made a lesson, a grader or the versions table stale.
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
    timeout-minutes: 45
    env:
      NEWEST: "1"  # the only job that leaves constraints.txt out
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.x"
      - run: sudo apt-get update && sudo apt-get install --yes redis-server
      - run: make setup
      - name: Insist on the newest release, even if another dependency holds it back
        run: .venvs/newest/bin/uv pip install --python .venvs/newest --upgrade celery
      - run: make --keep-going test-notebooks test-versions test-situations test-settings

  # GitHub turns a schedule off after 60 days with no activity. Enabling it starts that count again.
  stay-enabled:
    runs-on: ubuntu-latest
    permissions:
      actions: write
    steps:
      - run: gh api --method PUT "repos/$GITHUB_REPOSITORY/actions/workflows/newest-celery.yml/enable"
        env:
          GH_TOKEN: ${{ github.token }}
