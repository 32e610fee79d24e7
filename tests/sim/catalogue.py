"""Writes src/model/catalogue.tsv from the newest litellm and pi-ai packages, without running their code."""

import datetime
import json
import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# Our name for a provider, then litellm's and pi-ai's. Makers come before hosts, since a provider that has no row for
# a name gets the first. OpenRouter has no rows: it passes its makers' prices on, and says itself what a call cost.
PROVIDERS = [
    ("anthropic", "anthropic", "anthropic"),
    ("openai", "openai", "openai"),
    ("gemini", "gemini", "google"),
    ("xai", "xai", "xai"),
    ("deepseek", "deepseek", "deepseek"),
    ("moonshot", "moonshot", "moonshotai"),
    ("zai", "zai", "zai"),
    ("minimax", "minimax", "minimax"),
    ("qwen", "dashscope", None),
    ("mistral", "mistral", "mistral"),
    ("groq", "groq", "groq"),
    ("cerebras", "cerebras", "cerebras"),
    ("together", "together_ai", "together"),
    ("azure", "azure", None),
    ("bedrock", "bedrock_mantle", None),
]
PURPOSES = {
    "chat": "chat",
    "responses": "chat",
    "audio_transcription": "hear",
    "audio_speech": "speak",
    "image_generation": "draw",
    "embedding": "embed",
}
LITELLM_RATES = [
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
]
# A retired model's price tells which successor is no dearer. Models of these providers were once our defaults.
KEEP_RETIRED = {"anthropic", "openai", "deepseek", "moonshot"}


@dataclass
class Model:
    purpose: str
    window: int = 0
    output: int = 0
    abilities: set[str] = field(default_factory=set)
    prices: list[float] = field(default_factory=list)  # dollars for a million: input, output, cache read, cache write
    retires: str = ""

    def merge(self, other: "Model") -> None:
        """Where the two differ, the smaller limit and the higher price are the safe ones."""
        self.window = min(filter(None, (self.window, other.window)), default=0)
        self.output = min(filter(None, (self.output, other.output)), default=0)
        self.abilities |= other.abilities
        self.prices = max(self.prices, other.prices, key=lambda prices: sum(prices[:2]))
        self.retires = self.retires or other.retires

    def columns(self) -> list[str]:
        if self.purpose != "chat":
            return [self.purpose, "", "", "", "", self.retires]
        limits = [str(limit or "") for limit in (self.window, self.output)]
        rates = self.prices[:3] if self.prices[3:] == self.prices[:1] else self.prices
        prices = " ".join(f"{rate:.4g}" for rate in rates)
        return [self.purpose, "".join(sorted(self.abilities)), *limits, prices, self.retires]


def plain_name(name: str) -> str:
    """As plain_name in src/model/catalogue.rs, whose tests hold the two together."""
    return re.sub(r"-20\d\d-?\d\d-?\d\d$", "", name.rsplit("/", 1)[-1].lower().replace(".", "-"))


def prices(rates: list[float]) -> list[float]:
    """A zero in these catalogues means a plan or a gap, not a gift. Caching with no price costs what input does."""
    return [rate or rates[0] for rate in rates] if rates[0] and rates[1] else []


def from_litellm(entries: Json, provider: str) -> Iterator[tuple[str, Model]]:
    for key, entry in entries.items():
        name = key.removeprefix(f"{provider}/")
        # A further slash is a region or a picture's size, except where models are named after their makers.
        is_variant = "/" in name and provider not in ("groq", "together_ai") or name.startswith("ft:")
        if entry.get("litellm_provider") != provider or entry.get("mode") not in PURPOSES or is_variant:
            continue
        rates = (entry.get("tiered_pricing") or [entry])[0]
        flags = {"t": "supports_function_calling", "v": "supports_vision"}
        yield (
            name,
            Model(
                purpose=PURPOSES[entry["mode"]],
                window=int(entry.get("max_input_tokens") or 0),
                output=int(entry.get("max_output_tokens") or 0),
                abilities={letter for letter, flag in flags.items() if entry.get(flag)},
                prices=prices([(rates.get(rate) or 0) * 1e6 for rate in LITELLM_RATES]),
                retires=entry.get("deprecation_date", ""),
            ),
        )


def from_pi(apis: Json) -> Iterator[tuple[str, Model]]:
    """pi-ai lists only chat models that call tools."""
    for entry in (entry for entries in apis.values() for entry in entries.values() if entry["type"] == "chat"):
        yield (
            entry["id"],
            Model(
                purpose="chat",
                window=entry["contextWindow"],
                output=entry["maxTokens"],
                abilities={"t", "v"} if "image" in entry["input"] else {"t"},
                prices=prices([entry["cost"][rate] for rate in ("input", "output", "cacheRead", "cacheWrite")]),
            ),
        )


def by_plain_name(models: Iterator[tuple[str, Model]]) -> dict[str, Model]:
    """The undated name speaks for its dated snapshots, which are retired sooner."""
    return {plain_name(name): model for name, model in sorted(models, key=lambda pair: -len(pair[0]))}


def rows(litellm: Json, pi: dict[str, Json], today: datetime.date) -> Iterator[list[str]]:
    for provider, in_litellm, in_pi in PROVIDERS:
        models = by_plain_name(from_litellm(litellm, in_litellm))
        for name, model in by_plain_name(from_pi(pi[in_pi] if in_pi else {})).items():
            models.setdefault(name, model).merge(model)
        if not models:
            sys.exit(f"error: neither catalogue has a model of {provider}; has its name there changed?")
        for name, model in models.items():
            lives = not model.retires or datetime.date.fromisoformat(model.retires) > today
            is_used = model.purpose != "chat" or "t" in model.abilities
            if is_used and (lives or provider in KEEP_RETIRED):
                yield [name, provider, *model.columns()]


def main() -> None:
    today = datetime.datetime.now(datetime.UTC).date()
    with tempfile.TemporaryDirectory() as folder:
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", "litellm"]
        subprocess.run(download, cwd=folder, check=True)
        pack = ["npm", "pack", "--silent", "@earendil-works/pi-ai@latest"]
        subprocess.run(pack, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        [wheel], [package] = Path(folder).glob("*.whl"), Path(folder).glob("*.tgz")
        with zipfile.ZipFile(wheel) as archive:
            litellm = json.loads(archive.read("litellm/model_prices_and_context_window_backup.json"))
        with tarfile.open(package) as tar:
            files = {
                name: tar.extractfile(f"package/dist/providers/data/{name}.json") for *_, name in PROVIDERS if name
            }
            pi = {name: json.load(file) for name, file in files.items() if file}
    head = [
        f"# Written by `just catalogue` on {today}",
        f"# Facts from litellm {wheel.name.split('-')[1]} (Berri AI, MIT licence)"
        f" and pi-ai {package.stem.rsplit('-', 1)[1]} (Mario Zechner, MIT licence).",
        "# name, provider, purpose, abilities (t: tools, v: pictures), window, longest answer,"
        " dollars for a million tokens (input, output, cache read, cache write if not as input), retirement",
    ]
    table = ["\t".join(row).rstrip("\t") for row in sorted(rows(litellm, pi, today), key=lambda row: row[0])]
    path = Path(__file__).parents[2] / "src/model/catalogue.tsv"
    path.write_text("\n".join(head + table) + "\n")
    print(f"{len(table)} models in {path.stat().st_size} bytes")


if __name__ == "__main__":
    main()
