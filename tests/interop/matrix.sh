# shellcheck shell=bash
use_python synapse matrix-synapse==1.163.2
