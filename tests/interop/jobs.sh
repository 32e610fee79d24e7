# shellcheck shell=bash
apt_install radicale python3-tz dovecot-imapd openssh-server git python3-venv
use_python smtp aiosmtpd==1.4.6
export PROGRAMS=${cache:?}/programs
compgen -G "$PROGRAMS/wheels/recurring_ical_events-*" >/dev/null ||
    /usr/bin/python3 -m pip download --quiet --dest "$PROGRAMS/wheels" recurring-ical-events==3.10.3
