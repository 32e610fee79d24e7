import hashlib
import json
import os
import platform
import re
import shutil
import ssl
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from urllib.request import urlopen

BIN, OPT = Path.home() / ".local/bin", Path.home() / ".local/opt"
CPU = {"x86_64": "x86_64|amd64|x64", "aarch64": "aarch64|arm64"}.get(platform.machine(), "arm(v[67]l?|hf)?")
os.environ["PATH"] = f"{BIN}:{os.environ['PATH']}"


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, cwd=tempfile.gettempdir())


def tidy() -> None:
    for link in BIN.iterdir():
        if not link.exists():
            link.unlink()


def install(name: str, fill: Callable[[Path], list[Path]]) -> None:
    """The old version stays until the new one is whole."""
    name = re.sub(r"[\W_]+", "-", name.lower()).strip("-")
    old, folder = list(OPT.glob(f"{name}@*")), Path(tempfile.mkdtemp(prefix=f"{name}@", dir=OPT))
    try:
        programs = fill(folder)
    except BaseException:
        shutil.rmtree(folder)
        raise
    for program in programs:
        program.chmod(0o755)
        (BIN / program.name).unlink(missing_ok=True)
        (BIN / program.name).symlink_to(os.path.relpath(program, BIN))
    for each in old:
        shutil.rmtree(each)
    print(f"Installed {name}:", *sorted(program.name for program in programs) or ["a library"], flush=True)


def is_elf(file: Path) -> bool:
    with file.open("rb") as content:
        return content.read(4) == b"\x7fELF"


def download(name: str, url: str, sha256: str = "") -> None:
    def fill(folder: Path) -> list[Path]:
        with tempfile.NamedTemporaryFile() as file:
            shutil.copyfileobj(urlopen(url, timeout=60), file)
            file.seek(0)
            if sha256 and hashlib.file_digest(file, "sha256").hexdigest() != sha256:
                raise ValueError("the download does not match its checksum")
            if is_elf(Path(file.name)):
                shutil.copy(file.name, folder / name)
            elif tarfile.is_tarfile(file.name):
                with tarfile.open(file.name) as archive:
                    archive.extraction_filter = getattr(tarfile, "data_filter", None)
                    archive.extractall(folder)
            else:
                zipfile.ZipFile(file.name).extractall(folder)
        found = [each for each in [*folder.glob("bin/*"), *folder.glob("*/bin/*")] if each.is_file()]
        loose = [each for each in [*folder.glob("*"), *folder.glob("*/*")] if each.is_file() and ".so" not in each.name]
        if not (found := found or list(filter(is_elf, loose))):
            raise ValueError("it holds no Linux program")
        return found

    install(name, fill)


def release(source: str) -> None:
    repository, _, tag = source.partition("@")
    url = f"https://api.github.com/repos/{repository}/releases/{f'tags/{tag}' if tag else 'latest'}"
    assets = json.load(urlopen(url, timeout=60))["assets"]
    fits = rf"(?i)(?=.*linux)(?!.*android).*[-_.]({CPU})([-_.][a-z_-]+)?(\.(tar\.\w+|tgz|zip))?(?<!sum)(?<!\.deb)"
    other = r"\.(rpm|apk|sig|asc|pem|txt|sbom|gz|zst|appimage)$"
    found = [
        a for a in assets if re.fullmatch(fits, a["name"]) and not re.search(other, a["name"].replace("tar.gz", ""))
    ]
    if not found:
        raise ValueError(f"no file fits {platform.machine()}; give the address of one: {[a['name'] for a in assets]}")
    best = min(found, key=lambda asset: ("musl" not in asset["name"], len(asset["name"])))
    download(stem(best["name"]), best["browser_download_url"], (best.get("digest") or "").removeprefix("sha256:"))


def stem(file: str) -> str:
    return re.split(r"(?i)[-_](?:v?\d|linux|musl|x86|a[a-z]+64)|[.?]", file)[0]


def pip(source: str, name: str, folder: Path) -> list[Path]:
    run(sys.executable, "-Im", "venv", folder)
    run(folder / "bin/python", "-Im", "pip", "--isolated", "install", "-q", "--no-cache-dir", "--prefer-binary", source)
    packages = distributions(name=name, path=list(map(str, folder.glob("lib/*/site-packages"))))
    files = [file for package in packages for file in package.files or []]
    return [folder / "bin" / file.name for file in files if str(file.parent) == "../../../bin"]


def npm(source: str, folder: Path) -> list[Path]:
    if not shutil.which("npm") or subprocess.getoutput("node -v") < "v22":
        site = "https://nodejs.org/dist/latest-v24.x/"
        sums = urlopen(site + "SHASUMS256.txt", timeout=60).read().decode()
        if not (found := re.search(rf"(\w+) +(node-\S+-linux-({CPU})\.tar\.gz)", sums)):
            raise ValueError("Node.js has no build for this computer")
        download("node", site + found[2], found[1])
    options = ["--global", "--loglevel=error", "--no-audit", "--no-fund", "--no-update-notifier", "--userconfig=none"]
    options += [f"--cafile={roots}"] if (roots := ssl.get_default_verify_paths().cafile) else []
    run("npm", "install", *options, "--cache=npm", "--prefix", folder, source)
    return list(folder.glob("bin/*"))


def add(source: str) -> None:
    kind, _, rest = source.partition(":")
    if kind == "pip" and (name := re.fullmatch(r"(\w[\w.-]*)(\[[\w,-]+\])?(==[\w.]+)?", rest)):
        install(name[1], partial(pip, rest, name[1]))
    elif kind == "npm" and (name := re.fullmatch(r"((?:@[\w.-]+/)?\w[\w.-]*)(@[\w.-]+)?", rest)):
        install(name[1], partial(npm, rest))
    elif kind == "github" and re.fullmatch(r"[\w-]+/[\w.-]+(@\S+)?", rest):
        release(rest)
    elif kind == "https":
        download(stem(rest.split("/")[-1]), source)
    else:
        raise ValueError(f"{source} is no source; see SKILL.md")


BIN.mkdir(parents=True, exist_ok=True)
OPT.mkdir(exist_ok=True)
installed = {folder: folder.name.split("@")[0] for folder in OPT.glob("*@*")}
try:
    match sys.argv[1:]:
        case ["install", *sources] if sources:
            for source in sources:
                add(source)
        case ["remove", name] if name in installed.values():
            for folder in OPT.glob(f"{name}@*"):
                shutil.rmtree(folder)
        case _:
            print("Installed:", *sorted(installed.values()))
except (OSError, ValueError, subprocess.CalledProcessError, tarfile.TarError, zipfile.BadZipFile) as error:
    sys.exit(f"Failed: {error}")
finally:
    tidy()
