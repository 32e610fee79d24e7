# shellcheck shell=bash
[[ -x ${cache:?}/node/bin/node ]] || conda_install "$cache/node" nodejs=24 || die "this needs micromamba, for Node 24"
export NODE=$cache/node/bin/node OPENCLAWS=$cache
for version in 2026.3.31 2026.9.6; do
    [[ -d $cache/openclaw-$version/node_modules/openclaw ]] || PATH=$cache/node/bin:$PATH \
        npm install --silent --ignore-scripts --prefix "$cache/openclaw-$version" "openclaw@$version"
done
