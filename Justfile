set shell := ["bash", "-euo", "pipefail", "-c"]
set positional-arguments

host := arch() + "-unknown-linux-musl"

# List the recipes
default:
    @just --list --unsorted

# Run the tests
test *flags:
    cargo test "$@"

# Check format and lints of the Rust, Python and shell code, and the unit's hardening
lint: lint-rust lint-python lint-shell lint-unit

[private]
lint-rust:
    cargo fmt --check
    cargo clippy --locked --all-targets --all-features -- -D warnings
    cargo clippy --locked --all-targets --no-default-features -- -D warnings

[private]
lint-python:
    #!/usr/bin/env bash
    set -euo pipefail
    source cross/tools.sh
    use_python lint ruff==0.17.8 mypy==2.5.0
    mapfile -t files < <(git ls-files --cached --others --exclude-standard '*.py')
    ((${#files[@]})) || exit 0
    ruff check "${files[@]}"
    ruff format --check "${files[@]}"
    # A folder's scripts import one another, so each folder is one program to mypy.
    dirname "${files[@]}" | sort -u | while read -r folder; do MYPYPATH=tests/sim mypy --strict "$folder"/*.py; done

[private]
lint-shell:
    git grep --untracked -lE '^(#!.*[/ ](ba)?sh|# shellcheck shell=)' -- ':!*.md' ':!*.rs' ':!*.py' | xargs shellcheck --external-sources

[private]
lint-unit:
    systemd-analyze security --offline=true --threshold=30 systemd/peaclaw.service | tail -n 1

# Build the static binary for one target, or for all four, into target/dist/
dist *triples:
    for triple in ${@:-$(<cross/targets)}; do cross/dist.sh "$triple"; done

# Build the aarch64 binary and hold it to its size budgets
size:
    cross/size.sh
