# shellcheck shell=bash
use_python whatsapp whagent==0.1.0
