set shell := ["bash", "-euo", "pipefail", "-c"]
set positional-arguments

host := arch() + "-unknown-linux-musl"
static := "target/dist/peaclaw-" + host

import 'image/image.just'

# List the recipes
default:
    @just --list --unsorted

# Run the tests
test *flags:
    cargo test "$@"

# Cut the power 10,000 times on a simulated disk, then fill and break that disk
power-cuts:
    cargo test --lib power_cuts::all -- --ignored --nocapture --test-threads 1

# Keep a store and a backup written by this version in tests/fixtures (needs faketime)
store-fixture:
    cargo test --test it keep_a_store_of_this_version -- --ignored

# Update from an earlier binary, go back to it and update again, on one state folder
rollback binary:
    PEACLAW_EARLIER="$(realpath {{ quote(binary) }})" cargo test --test it a_rollback -- --ignored

# Refresh the table of models from litellm and pi-ai (needs npm), and fail if a default retires within 90 days
catalogue:
    python3 tests/sim/catalogue.py
    cargo test --lib model::catalogue

# Check format and lints of the Rust, Python, JavaScript and shell code, and the unit's hardening
lint: lint-rust lint-python lint-page lint-shell lint-unit

[private]
lint-rust:
    cargo fmt --check
    cargo clippy --locked --all-targets --all-features -- -D warnings

[private]
lint-python:
    #!/usr/bin/env bash
    set -euo pipefail
    source cross/tools.sh
    use_python lint ruff==0.17.8 mypy==2.5.0 types-PyYAML cronsim==2.9 openai==3.76.1 playwright==1.66.1 "${gguf_packages[@]}"
    mapfile -t files < <(git ls-files --cached --others --exclude-standard '*.py')
    ruff check "${files[@]}"
    ruff format --check "${files[@]}"
    # A folder's scripts import one another, so each folder is one program to mypy.
    dirname "${files[@]}" | sort -u | while read -r folder; do MYPYPATH=tests/sim:tests/channels mypy --strict "$folder"/*.py; done

[private]
lint-page:
    #!/usr/bin/env bash
    set -euo pipefail
    source cross/tools.sh
    use_npm page-lint typescript@7.1.2 @biomejs/biome@2.6.12
    biome ci --error-on-warnings --config-path tests/page src/api/port/page/*.{js,css}
    tsc --project tests/page/jsconfig.json

[private]
lint-shell:
    git grep --untracked -lE '^(#!.*[/ ](ba)?sh|# shellcheck shell=)' -- ':!*.md' ':!*.rs' ':!*.py' | xargs shellcheck --external-sources

[private]
lint-unit:
    systemd-analyze security --offline=true --threshold=30 systemd/peaclaw.service | tail -n 1

# Build the static binary for one target, or for all four, into target/dist/
dist *triples:
    for triple in ${@:-$(<cross/targets)}; do cross/dist.sh "$triple"; cross/check.sh "$triple"; done

# Build the aarch64 binary and hold it to its size budget
size:
    cross/size.sh

# Build the Debian package for one target, or for all four, into target/dist/
deb *triples: (dist triples)
    for triple in ${@:-$(<cross/targets)}; do cross/deb.sh "$triple"; done

# Install, upgrade, remove and purge the package in a scratch root (needs root)
deb-check: (deb host)
    tests/sim/deb-check.sh {{ static }}.deb

# Have the static binary answer Telegram with a confined command: each model API, plain and over TLS
smoke: (dist host)
    python3 tests/sim/smoke.py {{ static }}

# Have an ARM binary answer Telegram on an emulated processor (default: a first-generation Pi's)
smoke-arm triple="arm-unknown-linux-musleabihf": (dist triple)
    cross/check.sh "$1" smoke

# Group the functions by how seldom they run, for the linker (needs root and x86_64)
rare-code: with-symbols
    python3 tests/sim/rare_code.py {{ static }} >target/rare.ld
    mv target/rare.ld cross/rare.ld
    @# Cargo does not know that the program depends on it.
    touch src/main.rs

# List the bytes of code by crate
weigh: with-symbols
    python3 tests/sim/weigh.py {{ static }}

[private]
with-symbols:
    cross/dist.sh {{ host }} --config profile.release.package.peaclaw.strip=false

# Measure the static binary beside OpenClaw (needs npm and root), and fail if it misses a budget. Flags: --only PART..., --alone, --jobs N
bench *flags: (dist host)
    #!/usr/bin/env bash
    set -euo pipefail
    source cross/tools.sh
    runs() { [[ $flags != *--only* || $flags == *$1* ]]; }
    flags=$*
    if runs turns && [[ $flags != *--alone* ]]; then use_openclaw 2026.3.31 2026.9.6; fi
    if runs card; then type -P strace >/dev/null || apt_install strace; fi
    python3 tests/sim/bench.py {{ static }} "$@"

# Hold the static binary to the budgets that do not depend on timing
budgets: (dist host)
    python3 tests/sim/bench.py {{ static }} --untimed

# Hold a debug build to the budgets that are counts: writes, wake-ups, ports and the first request
counts:
    cargo build
    python3 tests/sim/bench.py "${CARGO_TARGET_DIR:-target}/debug/peaclaw" --untimed --any-build

# Put the static binary through 100,000 turns with faults and kills (needs root). Flags: --turns N, --seed N
soak *flags: (dist host)
    python3 tests/sim/soak.py {{ static }} "$@"

# Measure the static binary with ten and a hundred times the data. --only PART... grows just those parts
growth *flags: (dist host)
    python3 tests/sim/growth.py {{ static }} "$@"

# Measure what large files cost in memory, and fail if one costs 2 MB
bench-media: (dist host)
    python3 tests/sim/media_bench.py {{ static }}

# Measure memory search beside SQLite FTS5, then recall (needs Debian 12, sqlite3 and GNU time). --hybrid adds an embedding model
bench-memory *flags: (dist host)
    #!/usr/bin/env bash
    set -euo pipefail
    source cross/tools.sh
    [[ $* != *--hybrid* ]] || use_python embeddings onnxruntime==1.32.0 tokenizers==0.22.2
    python3 tests/sim/search_bench.py {{ static }} "$cache/prose" "$@"
    python3 tests/sim/recall_bench.py {{ static }} "$cache/recall-data"

# Run the static binary against other people's programs, which it installs (needs root). Default: all of tests/interop
interop *names: (dist host)
    tests/interop/run.sh {{ static }} "$@"

# Use the web page in Chromium and Firefox, as a phone and as a desktop (needs root). Flags: --help
page *flags:
    cargo build
    tests/page/run.sh "${CARGO_TARGET_DIR:-target}/debug/peaclaw" "$@"

# Run AgentDojo's tasks and attacks with a model that obeys every injection, and count the questions (needs root)
agentdojo binary="":
    [[ $1 ]] || cargo build
    tests/interop/run.sh "${1:-${CARGO_TARGET_DIR:-target}/debug/peaclaw}" dojo

# Have a real model answer Telegram with a confined command (a 3.4 GB download). Servers: llama, ollama, litellm
real-model server="llama" *apis: (dist host)
    tests/sim/llama.sh 1.7B "$1" {{ static }} "${@:2}"

# Chat with a small local model, with no account. Sizes: 135M, 360M, 1.7B (the smallest that calls tools)
demo size="360M":
    cargo build
    tests/sim/llama.sh "$1" chat "${CARGO_TARGET_DIR:-target}/debug/peaclaw"

# Load the skills of the npm package openclaw@2026.3.31, and compare what was read with PyYAML's reading (needs npm)
skills-check binary="":
    #!/usr/bin/env bash
    set -euo pipefail
    source cross/tools.sh
    [[ $1 ]] || cargo build
    use_python yaml PyYAML==6.0.3
    [[ -f $cache/openclaw-2026.3.31.tgz ]] || npm pack --silent --pack-destination "$cache" openclaw@2026.3.31
    python3 tests/sim/openclaw_skills.py "${1:-${CARGO_TARGET_DIR:-target}/debug/peaclaw}" "$cache/openclaw-2026.3.31.tgz"

# Cut the cable between a gateway and a node in mid-command, and wait for both to notice (a minute)
cut-cable:
    cargo test --test it -- --ignored node::

# Fuzz each parser for SECONDS_EACH (default: 20), or only the named checks (needs a C++ compiler)
fuzz *names:
    #!/usr/bin/env bash
    set -euo pipefail
    source cross/tools.sh
    PATH=$PATH:$cache/fuzz/bin
    type -P cargo-fuzz >/dev/null || cargo install cargo-fuzz --locked --debug --root "$cache/fuzz"
    install -D -m 644 tests/fuzz/package.toml target/fuzz/package/Cargo.toml
    cp Cargo.lock target/fuzz/package/
    RUSTFLAGS=-Awarnings cargo fuzz build --fuzz-dir target/fuzz/package --target-dir target/fuzz --dev --sanitizer none
    tests/fuzz/run.sh "target/fuzz/$(rustc --print host-tuple)/debug/check" "${SECONDS_EACH:-20}" "$@"

# Give each parser (or only the named checks) inputs of two sizes, and fail if its time grows much faster than they do
input-growth *names:
    CHECKS="{{ names }}" cargo test --lib -- --ignored --nocapture testing::fuzz::

# Check that `cargo install` gives a program that works outside the checkout
install-check:
    tests/sim/install-check.sh
