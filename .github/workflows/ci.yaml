name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    # The real node's test makes namespaces and cgroups, and its containerd needs a folder that is not an overlay.
    container:
      image: rust:1.100-bookworm
      options: --privileged --cgroupns=host --tmpfs /tmp:exec
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install --yes bzip2 && rustup component add clippy rustfmt
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: bash .ci/run
