# shellcheck shell=bash
apt_install python3-doc git-doc
