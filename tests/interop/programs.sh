# shellcheck shell=bash
apt_install jq curl python3-venv
export PROGRAMS=${cache:?}/programs
[[ -d $PROGRAMS/gh ]] || conda_install "$PROGRAMS/gh" gh || die "this needs micromamba, mamba or conda"
[[ -d $PROGRAMS/node ]] || conda_install "$PROGRAMS/node" nodejs=24
compgen -G "$PROGRAMS/wheels/nano_pdf-*" >/dev/null ||
    /usr/bin/python3 -m pip download --quiet --dest "$PROGRAMS/wheels" nano-pdf==0.2.1
npm() { PATH=$PROGRAMS/node/bin:$PATH command npm --silent "$@"; }
[[ -d $PROGRAMS/npm/node_modules/.bin ]] ||
    npm install --ignore-scripts --prefix "$PROGRAMS/npm" mcporter@0.9.0 clawhub@0.20.0
[[ -f $cache/openclaw-2026.3.31.tgz ]] || npm pack --pack-destination "$cache" openclaw@2026.3.31
