# shellcheck shell=bash
use_python libraries discord.py==2.7.1 slack_sdk==3.53.0 lark-oapi==1.7.5
