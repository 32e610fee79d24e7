# shellcheck shell=bash
apt_install ngircd inspircd anope openssl
