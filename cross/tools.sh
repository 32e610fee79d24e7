# shellcheck shell=bash
# Installs build and test tools on first use. They live in a per-user cache, so that checkouts share them.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/peaclaw
mkdir -p "$cache"

# What tests/sim/to_gguf.py imports, for running it and for checking its types.
# shellcheck disable=SC2034
gguf_packages=(gguf==0.19.0 'numpy>=2' huggingface_hub)

die() {
    echo "error: $*" >&2
    exit 1
}

# use_python NAME PACKAGE...: puts a private environment with these packages first on PATH.
use_python() {
    local home=$cache/$1
    shift
    (
        flock 9
        [[ $(cat "$home/installed" 2>/dev/null) == "$*" ]] && exit
        echo "Installing $* in $home" >&2
        python3 -m venv "$home" || die "this needs Python 3 with venv (on Debian: apt install python3-venv)"
        "$home/bin/pip" install --quiet "$@" >&2 || die "pip could not install $*"
        echo "$*" >"$home/installed"
    ) 9>"$home.lock"
    PATH=$home/bin:$PATH
}

# use_npm NAME PACKAGE...: puts these packages' programs first on PATH.
use_npm() {
    local home=$cache/$1
    shift
    if [[ $(cat "$home/installed" 2>/dev/null) != "$*" ]]; then
        npm install --silent --ignore-scripts --prefix "$home" "$@" >&2 || die "npm could not install $*"
        echo "$*" >"$home/installed"
    fi
    PATH=$home/node_modules/.bin:$PATH
}

apt_install() {
    [[ $(dpkg-query --show --showformat '${db:Status-Abbrev}' "$@" 2>&1) =~ ^(ii\ )+$ ]] && return
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$@" >&2
}

# conda_install FOLDER ARGUMENT...: installs conda-forge packages with whichever client is here.
conda_install() {
    local client
    client=$(type -P micromamba mamba conda | head -n 1) || true
    [[ $client ]] || return 1
    "$client" create --quiet --yes --override-channels --channel conda-forge --prefix "$@" >&2
}

# use_openclaw VERSION...: installs each in $OPENCLAWS/openclaw-VERSION, and the Node that it needs as $NODE.
use_openclaw() {
    local version
    [[ -x $cache/node/bin/node ]] || conda_install "$cache/node" nodejs=24 || die "this needs micromamba, for Node 24"
    export NODE=$cache/node/bin/node OPENCLAWS=$cache
    for version; do
        [[ -d $cache/openclaw-$version/node_modules/openclaw ]] || PATH=$cache/node/bin:$PATH \
            npm install --silent --ignore-scripts --prefix "$cache/openclaw-$version" "openclaw@$version"
    done
}
