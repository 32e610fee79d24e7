# shellcheck shell=bash
apt_install sqlite3 zstd
# shellcheck source=tests/interop/clients.sh
source tests/interop/clients.sh
PATH=$(dirname "$NODE"):$PATH
# 2026.3.31 ships Telegram's library where its own code does not look.
export NODE_PATH=$OPENCLAWS/openclaw-2026.3.31/node_modules/openclaw/dist/extensions/telegram/node_modules
