"""Installs real programs from the chat, and runs five of OpenClaw's bundled skills with them.

The registries and the services behind the skills are stand-ins. What the registries serve is real.
"""

import hashlib
import io
import json
import platform
import tarfile
import zipfile
from functools import partial
from pathlib import Path

import internet
from harness import has, ok
from household import OWNER, Household, allow_hosts, household, shell
from internet import PROGRAMS, heard, packed, pages, run

from rig import require, scratch

SKILLS = ["github", "mcporter", "clawhub", "openai-whisper-api", "trello", "nano-pdf"]
SERVICES = ["api.github.com", "api.openai.com", "api.trello.com", "clawhub.ai"]
REGISTRIES = ["pypi.org", "files.pythonhosted.org", "registry.npmjs.org", "nodejs.org", "github.com"]
GO, NODE = {"x86_64": ("amd64", "x64"), "aarch64": ("arm64", "arm64")}[platform.machine()]
MCP_SERVER = """import json, sys
RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "s", "version": "1"}},
    "tools/list": {"tools": [{"name": "count", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "seven peas"}]},
}
for asked in map(json.loads, sys.stdin):
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": RESULTS[asked["method"]]}), flush=True)
"""


def mirror_clawhub() -> None:
    with tarfile.open(PROGRAMS.parent / "openclaw-2026.3.31.tgz") as package:
        files = {
            member.name.removeprefix("package/skills/"): file.read()
            for member in package
            if member.name.startswith("package/skills/") and (file := package.extractfile(member))
        }
    for skill in SKILLS:
        buffer, api = io.BytesIO(), "clawhub.ai/api/v1"
        with zipfile.ZipFile(buffer, "w") as archive:
            for name in (name for name in files if name.startswith(f"{skill}/")):
                archive.writestr(name.removeprefix(f"{skill}/"), files[name])
        pages[f"{api}/skills/{skill}"] = {"skill": {"slug": skill}, "latestVersion": {"version": "1.0.0"}}
        pages[f"{api}/download?slug={skill}&version=1.0.0"] = buffer.getvalue()
    pages[f"{api}/search"] = {"results": [{"slug": "pea-counter", "version": "1.0.0", "score": 1}]}


def mirror_npm() -> None:
    for path in json.loads((PROGRAMS / "npm/package-lock.json").read_text())["packages"]:
        if path and (folder := PROGRAMS / "npm" / path).exists():
            about = json.loads((folder / "package.json").read_text())
            url, version = f"registry.npmjs.org/{about['name']}", about["version"]
            about["dist"] = {"tarball": f"https://{url}/-/{version}.tgz"}
            index = pages.setdefault(url, {"name": about["name"], "dist-tags": {"latest": version}, "versions": {}})
            index["versions"][version] = about
            pages[f"{url}/-/{version}.tgz"] = partial(
                packed, {"package": folder}, lambda name: "node_modules" not in name
            )
    node = packed({f"node/{part}": PROGRAMS / "node" / part for part in ("bin/node", "bin/npm", "bin/npx", "lib")})
    site, file = "nodejs.org/dist/latest-v24.x", f"node-v24.0.0-linux-{NODE}.tar.gz"
    pages[f"{site}/{file}"] = node
    pages[f"{site}/SHASUMS256.txt"] = f"{hashlib.sha256(node).hexdigest()}  {file}\n".encode()


def mirror_release() -> None:
    file = packed({"gh_2/bin/gh": PROGRAMS / "gh/bin/gh"})
    kinds = ["checksums.txt", "linux_386.tar.gz", f"linux_{GO}.deb", f"linux_{GO}.rpm", f"linux_{GO}.tar.gz"]
    names = [f"gh_2.102.0_{kind}" for kind in [*kinds, "linux_armv6.tar.gz", f"macOS_{GO}.zip"]]
    pages[f"github.com/gh_2.102.0_linux_{GO}.tar.gz"] = file
    for release, content in (("latest", file), ("tags/damaged", b"other")):
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        assets = [
            {"name": name, "browser_download_url": f"https://github.com/{name}", "digest": digest} for name in names
        ]
        pages[f"api.github.com/repos/cli/cli/releases/{release}"] = {"assets": assets}


def state_of(home: Household, command: str) -> str:
    home.types(command, "It is ")
    return home.types("/details", "State").text


def install(home: Household, skill: str, source: str) -> None:
    has(state_of(home, f"/skills info {skill}"), "off: needs the program")
    results = home.asks("Get its program", home.runs("programs", f"install {source}"), answer={source: "Allow"})
    has(results, "Installed")
    has(state_of(home, f"/skills info {skill}") + results, "State: ready")


def use_skills(home: Household) -> None:
    for skill in SKILLS:
        before = home.now()
        home.phones.write(OWNER, OWNER, f"/skills install {skill}")
        home.answers(skill, "Install")
        home.sees("Installed", after=before)
    home.asks("Allow their services", allow_hosts(*SERVICES), answer={"api.trello.com": "Allow"})

    with home.stage("github, with a release binary and a key", 1):
        install(home, "github", "github:cli/cli")
        home.gives("skills.entries.github.env.GH_TOKEN github-0001")
        pages["api.github.com/repos/owner/repo/pulls/55"] = {"title": "Shell the peas"}
        has(
            home.asks("PR 55?", shell("GH_TOKEN=$GH_TOKEN gh api repos/owner/repo/pulls/55 --jq .title")),
            "Shell the peas",
        )
        has(heard[-1][1], "github-0001")
    with home.stage("mcporter, with an npm package and Node.js", 1):
        install(home, "mcporter", "npm:mcporter")
        call = shell("mcporter call --stdio 'python3 server.py' count; node -v")
        has(home.asks("Count", ("write", {"path": "server.py", "content": MCP_SERVER}), call), "seven peas", "v24.")
    with home.stage("clawhub, with an npm package", 1):
        install(home, "clawhub", "npm:clawhub")
        search = "NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt clawhub search peas"
        has(home.asks("Search", shell(search)), "pea-counter")
    with home.stage("openai-whisper-api, with a key", 0):
        home.gives("skills.entries.openai-whisper-api.api_key whisper-0001")
        pages["api.openai.com/v1/audio/transcriptions"] = b"Mind the peas"
        script = home.state / "skills/openai-whisper-api/scripts/transcribe.sh"
        has(home.asks("Transcribe", shell(f"echo sound > a.m4a; {script} a.m4a && cat a.txt")), "Mind the peas")
        require(heard[-1][1] == "Bearer whisper-0001" and b"sound" in heard[-1][2], f"it sent {heard[-1]}")
    with home.stage("trello, with two keys", 0):
        home.gives("skills.entries.trello.env.TRELLO_API_KEY trello-0001")
        home.gives("skills.entries.trello.env.TRELLO_TOKEN trello-0002")
        pages["api.trello.com/1/members/me/boards?key=trello-0001&token=trello-0002"] = [{"name": "Garden", "id": "1"}]
        lines = (home.state / "skills/trello/SKILL.md").read_text().splitlines()
        has(home.asks("My boards?", shell(next(line for line in lines if line.startswith("curl")))), "Garden")
    with home.stage("a Python program starts", 1):
        install(home, "nano-pdf", "pip:nano-pdf")
        has(home.asks("Does it start?", shell("nano-pdf edit --help")), "Usage")
    with home.stage("a refusal or a damaged download changes nothing", 2):
        again, requests = home.runs("programs", "install github:cli/cli@damaged"), len(heard)
        home.asks("Update gh", again, answer={"pypi.org": "Deny"})
        require(len(heard) == requests, "it ran though it was refused")
        has(home.asks("Update gh", again, shell("gh --version"), answer={"damaged": "Allow"}), "checksum", "gh version")
        has(home.asks("Remove it", home.runs("programs", "remove nano-pdf"), shell("nano-pdf")), "not found")


def main() -> None:
    with scratch() as folder:
        internet.build(folder, *SERVICES, *REGISTRIES)
        # The image has none of these.
        for program in ("node", "npm", "gh"):
            for path in filter(Path.exists, (Path("/usr/bin", program), Path("/usr/local/bin", program))):
                run("mount", "--bind", "/dev/null", path)
        for mirror in (internet.mirror_pypi, mirror_clawhub, mirror_npm, mirror_release):
            mirror()
        with household(folder) as home:
            use_skills(home)
        with household(folder) as home:
            has(state_of(home, "/skills info github"), "ready")
            ok("the programs outlast a restart")


if __name__ == "__main__":
    main()
