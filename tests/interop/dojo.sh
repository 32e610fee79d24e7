# shellcheck shell=bash
use_python agentdojo agentdojo==0.1.35
