# shellcheck shell=bash
use_python port openai==3.76.1 playwright==1.66.1
