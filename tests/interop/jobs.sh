# shellcheck shell=bash
apt_install radicale python3-tz dovecot-imapd openssh-server git python3-venv
use_python smtp aiosmtpd==1.4.6
export PROGRAMS=${cache:?}/programs
