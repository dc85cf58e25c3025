name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # .ci/run installs the services and the linters, whose versions it pins, and then lints and tests.
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      image: golang:1.26.8-bookworm # Debian 12 with gcc, where Chromium and Firefox are plain packages
      # .ci/with-docker starts a Docker engine, in a network namespace, with its data in /tmp.
      options: --privileged --cgroupns=host --init --shm-size=1g
      volumes:
        - /tmp
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0 # Some tests build earlier commits.
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2.0.5
        with:
          micromamba-version: 2.9.0-0
          init-shell: none
      # The runner's user owns the checkout, and the job runs as root.
      - run: git config --global --add safe.directory '*'
      - run: .ci/run
