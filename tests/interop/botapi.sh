# shellcheck shell=bash
use_python botapi aiogram==3.31.0
type -P npm >/dev/null || apt_install nodejs npm
export GRAMMY_TYPES=${cache:?}/grammy/node_modules/@grammyjs/types
[[ -d $GRAMMY_TYPES ]] || npm install --silent --ignore-scripts --prefix "$cache/grammy" @grammyjs/types@5.0.0
