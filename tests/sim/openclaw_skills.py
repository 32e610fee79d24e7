"""Checks that peaclaw reads OpenClaw's bundled skills as PyYAML does. Usage: openclaw_skills.py BINARY PACKAGE.tgz"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import yaml

LOADABLE = 52
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def manifests(package: str) -> dict[str, str]:
    found = {}
    with tarfile.open(package) as archive:
        for member in archive:
            match member.name.split("/"):
                case ["package", "skills", folder, "SKILL.md"] if file := archive.extractfile(member):
                    found[folder] = file.read().decode()
    return found


def expectation(text: str) -> dict[str, Any]:
    front = yaml.safe_load(text[3:].split("\n---")[0])
    own = front.get("metadata", {}).get("openclaw", {})
    requires = own.get("requires", {})
    gates = {key: requires.get(key, []) for key in ["bins", "env", "config"]}
    gates |= {"any_bins": requires.get("anyBins", []), "os": own.get("os", []), "always": own.get("always", False)}
    programs = [program for program in gates["bins"] + gates["any_bins"] if shutil.which(program, path=SYSTEM_PATH)]
    met = set(gates["bins"]) <= set(programs) and not gates["env"] and not gates["config"]
    met = met and (not gates["any_bins"] or not set(gates["any_bins"]).isdisjoint(programs))
    return {
        "name": front["name"],
        "description": front["description"].strip(),
        "primary_env": own.get("primaryEnv"),
        "skill_key": own.get("skillKey"),
        "gates": gates,
        "ready": "linux" in (gates["os"] or ["linux"]) and (gates["always"] or met),
    }


def listing(binary: str, texts: dict[str, str], encoding: str, newline: str) -> Any:
    with tempfile.TemporaryDirectory() as home:
        settings = Path(home, "peaclaw.toml")
        settings.write_text("state_dir = 'state'\n")
        for folder, text in texts.items():
            path = Path(home, "state/workspace/skills", folder, "SKILL.md")
            path.parent.mkdir(parents=True)
            path.write_text(text, encoding=encoding, newline=newline)
        command = [binary, "--config", str(settings), "skills", "list", "--json"]
        return json.loads(subprocess.run(command, env={"HOME": home}, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    binary, texts = sys.argv[1], manifests(sys.argv[2])
    expected = {folder: expectation(text) for folder, text in texts.items() if text.startswith("---")}
    assert len(expected) == LOADABLE, len(expected)
    for encoding, newline in [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]:
        listed = listing(binary, texts, encoding, newline)
        loaded = {
            Path(skill["path"]).parent.name: skill for skill in listed["skills"] if skill["source"] == "workspace"
        }
        assert loaded.keys() == expected.keys(), loaded.keys() ^ expected.keys()
        for folder, wanted in expected.items():
            got = {key: loaded[folder][key] for key in wanted}
            assert got == wanted, f"{folder}:\n{got}\n{wanted}"
        assert len(listed["problems"]) == len(texts) - LOADABLE, listed["problems"]
        ready = sum(skill["ready"] for skill in loaded.values())
        print(f"{encoding}: all {len(loaded)} agree with PyYAML; {ready} are ready here")


if __name__ == "__main__":
    main()
