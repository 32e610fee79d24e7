# shellcheck shell=bash
use_python wire openai==3.76.1 anthropic==2.25.0 google-genai==3.12.0 ollama==0.6.5
