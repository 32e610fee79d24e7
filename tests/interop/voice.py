"""Sends a voice note made with espeak-ng, and has OpenAI's whisper-tiny transcribe it behind a small server."""

import importlib
import io
import os
import subprocess

from harness import assistant, eventually, has, ok

from rig import OWNERS
from server import Exchange, Service

SPOKEN = "Please add milk and bread to the shopping list."
RATE = 16_000


class Whisper(Service):
    """OpenAI's transcription endpoint."""

    def __init__(self, folder: str) -> None:
        # Imported by name, so that the lints need none of them.
        transformers, self.soundfile, self.soxr = map(importlib.import_module, ["transformers", "soundfile", "soxr"])
        transformers.logging.set_verbosity_error()
        self.processor = transformers.WhisperProcessor.from_pretrained(folder)
        self.model = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
        super().__init__(None)

    def transcribe(self, recording: bytes) -> str:
        samples, rate = self.soundfile.read(io.BytesIO(recording), dtype="float32")
        heard = self.processor(self.soxr.resample(samples, rate, RATE), sampling_rate=RATE, return_tensors="pt")
        tokens = self.model.generate(heard.input_features, language="en")
        return str(self.processor.batch_decode(tokens, skip_special_tokens=True)[0])

    def handle(self, exchange: Exchange) -> None:
        form = exchange.params()
        if exchange.route != "/v1/audio/transcriptions" or form.get("model") != "whisper-tiny":
            return exchange.answer(404, {"error": {"message": "no such route or model"}})
        exchange.answer(200, {"text": self.transcribe(form["file"])})


def voice_note(words: str) -> bytes:
    """Opus in Ogg, as Telegram's apps record it."""
    speech = subprocess.check_output(["espeak-ng", "-v", "en-us", "-s", "130", "--stdout", words])
    return subprocess.check_output(["opusenc", "--quiet", "--ignorelength", "-", "-"], input=speech)


def main() -> None:
    whisper, note = Whisper(os.environ["WHISPER_MODEL"]), voice_note(SPOKEN)
    settings = f"[providers.ears]\nbase_url = '{whisper.url}/v1'\n[media]\ntranscription_model = 'ears/whisper-tiny'"
    with assistant(settings) as bot:
        bot.telegram.send_file(OWNERS[0], "voice", note)
        eventually(lambda: bot.model.requests, "the model was never told of the voice note")
        transcript = bot.model.requests[0].said.partition("[Transcript:]")[2].removesuffix("[End]").strip()
        has(transcript.lower(), "milk", "bread", "shopping list")
    ok(f"a voice note of {len(note)} bytes reached the model as {transcript!r}")


if __name__ == "__main__":
    main()
