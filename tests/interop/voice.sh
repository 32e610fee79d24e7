# shellcheck shell=bash
apt_install espeak-ng opus-tools

# conda-forge has a PyTorch without the gigabytes of GPU libraries that PyPI's brings.
whisper=${cache:?}/whisper
[[ -x $whisper/bin/python3 ]] ||
    conda_install "$whisper" python=3.12 pytorch-cpu transformers pysoundfile soxr-python ||
    die "this needs micromamba, mamba or conda"
PATH=$whisper/bin:$PATH
WHISPER_MODEL=$(python3 -c 'import huggingface_hub as hub
print(hub.snapshot_download("openai/whisper-tiny", allow_patterns=["*.json", "*.txt", "*.safetensors"]))')
export WHISPER_MODEL
