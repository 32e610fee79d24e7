#!/usr/bin/env bash
# run.sh BINARY SECONDS [NAME...]: fuzzes each check, or the named ones, and prints how many inputs it ran.
set -euo pipefail
binary=$1 seconds=$2
shift 2
names=("$@") failed=0
(($#)) || mapfile -t names < <("$binary" 2>/dev/null)
((${#names[@]})) || { echo "error: $binary lists no checks" >&2 && exit 1; }
for name in "${names[@]}"; do
    home=target/fuzz/$name
    mkdir -p "$home/corpus"
    verdict=ok
    CHECK=$name CORPUS=$home/corpus nice "$binary" "$home/corpus" -max_total_time="$seconds" -max_len=16384 -timeout=10 \
        -rss_limit_mb=1024 -print_final_stats=1 -artifact_prefix="$home/" >"$home/log" 2>&1 ||
        { verdict="FAILED, see $home/log" failed=1; }
    printf '%-20s %9s  %s\n' "$name" "$(sed -n 's/^stat::number_of_executed_units: *//p' "$home/log")" "$verdict"
done
exit "$failed"
