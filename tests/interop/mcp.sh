# shellcheck shell=bash
type -P npm >/dev/null || apt_install nodejs npm
export MCP_HOME=${cache:?}/mcp
[[ -d $MCP_HOME/node_modules/@modelcontextprotocol/server ]] ||
    npm install --silent --ignore-scripts --prefix "$MCP_HOME" \
        @modelcontextprotocol/server-everything@2026.8.31 @modelcontextprotocol/server@2.6.0
cp tests/interop/stateless.mjs "$MCP_HOME"
