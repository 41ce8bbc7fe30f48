# All of .ci/run but the labs, which need root on Debian.
name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      # scripts/tool gets the pinned CLIs and linters with it.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Get both CLIs
        run: |
          clis=$(scripts/tool terraform)
          clis+=:$(scripts/tool tofu)
          echo "ROLLING_TEST_CLIS=$clis" >>"$GITHUB_ENV"
      - run: make verify
      - run: make lint
      - run: make demo
      - run: make test
      - run: make teste2e
      - run: go -C tools test ./...
      - run: make testinstall
