# shellcheck shell=bash
apt_install dovecot-imapd exim4-daemon-light openssl
