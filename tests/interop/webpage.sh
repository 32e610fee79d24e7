# shellcheck shell=bash
apt_install chromium fonts-dejavu-core
use_python port openai==3.76.1 playwright==1.66.1
export SHOTS=target/screenshots
mkdir -p "$SHOTS"
