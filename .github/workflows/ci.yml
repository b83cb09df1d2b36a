name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: make ${{ matrix.targets }} (Python ${{ matrix.python }})
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.11", targets: lint book test}
          - {python: "3.11", targets: test-browser}
          - {python: "3.11", targets: test-slow}
          - {python: "3.11", targets: test-docker}
          - {python: "3.11", targets: test-matrix}
          - {python: "3.15", targets: test-twice test-spawn}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: sudo apt-get update && sudo apt-get install --yes iproute2 redis-server
      - name: Install JupyterHub's proxy
        if: matrix.targets == 'test-docker'
        run: npm install --global configurable-http-proxy
      - run: make ${{ matrix.targets }}
