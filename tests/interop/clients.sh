# shellcheck shell=bash
use_openclaw 2026.3.31 2026.9.6
