"""A fresh card, filled in as clumsily as an owner might, with no SSH."""

import json
from http import HTTPStatus
from http.client import HTTPConnection

from machine import PAGE_PORT, PATIENCE
from owner import MODEL_KEY, PHRASE, Owner, has, passed

from rig import require
from telegram import TOKEN

WIFI_PASSWORD, PAGE_PASSWORD = "it’s #1 \\ at home", "three peas in a pod"

# The canary's mode lets us read it, and the unit's own filter allows unshare, which with no flags needs no privilege.
CONFINED = """
echo sum=$((6 * 7))
for tool in curl git ssh jq pdftotext; do command -v $tool >/dev/null && printf '%s ' $tool; done
echo present
python3 -c 'import ensurepip, venv, xlsxwriter; print("venv present")'
echo settings: $(cat /etc/peaclaw/peaclaw.toml 2>&1)
echo landlock: $(test -r /dev/landlock-canary && cat /dev/landlock-canary 2>&1)
echo seccomp: $(unshare true 2>&1)
echo zone: $(date +%Z)
"""

CHART = """
python3 /var/lib/peaclaw/skills/.built-in/office/chart.py bar media/outbound/costs.png 'Costs, €' <<'END'
Month,Gas,Power
Jan,120,80.5
二月,95,70
END
"""


def fill_in_card(owner: Owner) -> None:
    answers = owner.usual_answers() | {
        "wifi_name": "Ana’s place",
        "wifi_password": WIFI_PASSWORD,
        "telegram_token": f"“{TOKEN}”",
        "page_password": PAGE_PASSWORD,
        "update_url": f"{owner.downloads}/good",
        "timezon": "Europe/Paris",
    }
    owner.answer_boot_file("peaclaw.txt.txt", "utf-16", **answers)
    owner.card.write("draft.txt", TOKEN.encode() * 500)
    owner.write_settings("exec.max_memory_mb = 64\n")
    owner.card.write("rpi-preseed.toml", b'[system]\nhostname = "kitchen"\n[locale]\ntimezone = "Asia/Tokyo"\n')
    owner.card.delete("draft.txt")


def run_confined(owner: Owner) -> None:
    shown = owner.run(CONFINED)
    has(
        shown,
        "sum=42",
        "curl git ssh jq pdftotext present",
        "venv present",
        "settings: cat: /etc/peaclaw/peaclaw.toml: No such file or directory",
        "landlock: cat: /dev/landlock-canary: Permission denied",
        "seccomp: unshare: unshare failed: Operation not permitted",
        "zone: JST",
    )
    passed("a command ran; Landlock refused it a file, and seccomp a system call:\n" + shown)


def draw_chart(owner: Owner) -> None:
    has(owner.run(CHART, "MEDIA:media/outbound/costs.png"), "Saved as")
    owner.lab.eventually(lambda: owner.telegram.uploads, "the chart was not sent")
    [chart] = owner.telegram.uploads.values()
    require(chart.startswith(b"\x89PNG"), "the chart is not a PNG")
    kept = owner.lab.console.with_name("chart.png")
    kept.write_bytes(chart)
    passed(f"a chart came to the chat, and is kept as {kept}")


def call_page(path: str, password: str | None = None) -> tuple[int, str]:
    connection = HTTPConnection("127.0.0.1", PAGE_PORT, timeout=PATIENCE)
    body = password and json.dumps({"text": password, "name": "A phone"})
    headers = {"Host": f"kitchen.local:{PAGE_PORT}", "Origin": f"http://kitchen.local:{PAGE_PORT}"}
    connection.request("POST" if body else "GET", path, body, headers)
    response = connection.getresponse()
    return response.status, str(response.headers)


def open_page() -> None:
    for path, password, expected, header in (
        ("/", None, HTTPStatus.OK, "text/html"),
        ("/page/in", "not the page's password", HTTPStatus.UNAUTHORIZED, ""),
        ("/page/in", PAGE_PASSWORD, HTTPStatus.OK, "set-cookie"),
    ):
        status, headers = call_page(path, password)
        require(status == expected and header in headers, f"{path} with {password} gave {status}\n{headers}")
    passed("the page opens from the network, to the boot file's password alone")


def inspect_boot_partition(owner: Owner) -> None:
    everything = owner.card.boot_bytes()
    for secret in (TOKEN, PHRASE, MODEL_KEY, WIFI_PASSWORD, PAGE_PASSWORD):
        left = any(secret.encode(encoding) in everything for encoding in ("utf-8", "utf-16-le"))
        require(not left, f"{secret} is still on the boot partition")
    status = owner.card.read("peaclaw-status.txt").decode()
    has(status, "Did you mean timezone?", "The bot is connected.", "kitchen.local", f"http://10.0.2.15:{PAGE_PORT}/")
    passed("after a hard power-off no byte of the boot partition holds a secret, and it reports:\n" + status)


def first_start(owner: Owner) -> None:
    fill_in_card(owner)
    with owner.lab.power(owner.card):
        owner.claim()
        owner.converse("first")
        run_confined(owner)
        draw_chart(owner)
        open_page()
        require(not owner.ssh_answers(), "SSH is on without a key")
        passed("SSH is off")
        owner.await_status_file()
    inspect_boot_partition(owner)
