# shellcheck shell=bash
apt_install libreoffice-{writer,calc,impress}-nogui poppler-utils python3-xlsxwriter
