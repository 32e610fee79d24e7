# shellcheck shell=bash
use_openclaw 2026.9.6
PATH=$(dirname "$NODE"):$PATH
use_npm gateway-client @openclaw/gateway-client@2026.9.1
export GATEWAY_CLIENT=${cache:?}/gateway-client/node_modules/@openclaw/gateway-client/dist/index.mjs
