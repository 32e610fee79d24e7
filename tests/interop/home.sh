# shellcheck shell=bash
apt_install mosquitto mosquitto-clients openssl

# Home Assistant needs a newer Python than Debian's. The rest is what the integrations in home.py ask for.
hass=${cache:?}/home-assistant
hass_packages=(homeassistant==2026.12.4 SQLAlchemy==2.1.9 fnv-hash-fast==2.0.3 gazetteer-matcher==1.1.0 ha-ffmpeg==3.2.2
    hassil==3.13.1 home-assistant-intents==2026.12.1 mutagen==1.48.1 openai==3.26.0 psutil-home-assistant==0.0.1
    pymicro-vad==1.0.1 pyspeex-noise==1.0.2)
[[ -x $hass/bin/python3 ]] || conda_install "$hass" python=3.14 pip || die "this needs micromamba, mamba or conda"
if [[ $(cat "$hass/installed" 2>/dev/null) != "${hass_packages[*]}" ]]; then
    "$hass/bin/python3" -m pip install --quiet "${hass_packages[@]}" >&2
    echo "${hass_packages[*]}" >"$hass/installed"
fi
export HASS_PYTHON=$hass/bin/python3
