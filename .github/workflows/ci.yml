name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      - run: go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@latest
      - run: go install github.com/rhysd/actionlint/cmd/actionlint@latest
      - run: make lint

  # The runner has Docker, Chrome and a PostgreSQL server. The matrix pulls the official images of 15 and 18.
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        target: [test-packages, test-matrix]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # One test builds the first release.
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: sudo apt-get update -q && sudo apt-get install -qy --no-install-recommends pgbouncer etcd-server haproxy patroni python3-etcd
      - run: make ${{ matrix.target }}
