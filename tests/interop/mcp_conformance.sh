# shellcheck shell=bash
export MCP_CONFORMANCE_HOME=${cache:?}/mcp-conformance
[[ -x $cache/node/bin/node ]] || conda_install "$cache/node" nodejs=24 || die "this needs micromamba, for Node 24"
PATH=$cache/node/bin:$PATH
[[ -x $MCP_CONFORMANCE_HOME/node_modules/.bin/conformance ]] ||
    npm install --silent --ignore-scripts --prefix "$MCP_CONFORMANCE_HOME" @modelcontextprotocol/conformance@0.2.0-alpha.12
