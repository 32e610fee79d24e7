"""Fetches, and then becomes show.py, so that the library in HOME never shares a process with the key."""

import base64
import json
import os
import re
import sys
import tempfile
import uuid
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from urllib.error import HTTPError
from urllib.parse import urljoin, urlsplit
from urllib.request import Request, urlopen
from xml.etree.ElementTree import Element, ParseError, fromstring

SPACES = 'xmlns="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav"'
FIND = f"<propfind {SPACES}><prop><resourcetype/><displayname/><current-user-principal/><c:calendar-home-set/>"
FIND += "<c:supported-calendar-component-set/></prop></propfind>"
QUERY = f'<c:calendar-query {SPACES}><prop><c:calendar-data/></prop><c:filter><c:comp-filter name="VCALENDAR">'
QUERY += '<c:comp-filter name="VEVENT"><c:time-range start="{:%Y%m%d}T000000Z" end="{:%Y%m%d}T000000Z"/>'
QUERY += "</c:comp-filter></c:comp-filter></c:filter></c:calendar-query>"


def call(method: str, url: str, login: list[str], body: str = "") -> bytes:
    kind = "text/calendar" if method == "PUT" else "application/xml"
    headers = {"Depth": "1", "Content-Type": f"{kind}; charset=utf-8", "User-Agent": "peaclaw"}
    request = Request(url, body.encode() or None, headers, method=method)
    if login:
        request.add_unredirected_header("Authorization", "Basic " + base64.b64encode(":".join(login).encode()).decode())
    return bytes(urlopen(request, timeout=25).read(30_000_000))


def calendars(url: str, login: list[str], hops: int = 4) -> Iterator[tuple[str, str]]:
    """From a server, a principal or a calendar."""
    try:
        tree, onward = fromstring(call("PROPFIND", url, login, FIND)), None
    except HTTPError as error:
        if not (onward := error.headers["Location"]):
            raise
        tree = Element("none")
    found = [each for each in tree if each.find(".//{*}resourcetype/{*}calendar") is not None]
    for each in found:
        if "VEVENT" in ([part.get("name") for part in each.iterfind(".//{*}comp")] or ["VEVENT"]):
            yield each.findtext(".//{*}displayname", ""), urljoin(url, each.findtext("{*}href"))
    for name in ("calendar-home-set", "current-user-principal"):
        onward = onward or next(iter(tree), tree).findtext(f".//{{*}}{name}/{{*}}href")
    if not found:
        if not (onward and hops and urljoin(url, onward).startswith((url[:5], "https"))):
            raise ValueError("no calendar is there")
        yield from calendars(urljoin(url, onward), login, hops - 1)


def show(sources: list[list[str]], days: str = "1", first: str = "") -> None:
    start, texts = date.fromisoformat(first) if first else date.today(), []
    query = QUERY.format(start - timedelta(2), start + timedelta(int(days) + 2))
    for url, *login in sources:
        try:
            if not login:
                texts.append(call("GET", url, []).decode(errors="replace"))
            for _, each in calendars(url, login) if login else []:
                answer = fromstring(call("REPORT", each, login, query))
                texts += [data.text or "" for data in answer.iterfind(".//{*}calendar-data")]
        except (OSError, ValueError, ParseError) as error:
            print(f"Could not read {urlsplit(url).hostname}: {error}", flush=True)
    with tempfile.TemporaryFile("w+") as file:
        json.dump(texts, file)
        file.seek(0)
        os.dup2(file.fileno(), 0)
    del os.environ["SKILL_KEY"]
    os.execv(sys.executable, [sys.executable, "-B", f"{sys.path[0]}/show.py", str(start), days])


def add(sources: list[list[str]], title: str, when: str, minutes: str, wanted: str = "") -> None:
    start, uid = datetime.fromisoformat(when).astimezone(UTC), uuid.uuid4()
    times = {"DTSTAMP": datetime.now(UTC), "DTSTART": start, "DTEND": start + timedelta(minutes=int(minutes))}
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:peaclaw", "BEGIN:VEVENT", f"UID:{uid}"]
    lines += [f"{name}:{time:%Y%m%dT%H%M%SZ}" for name, time in times.items()]
    lines += ["SUMMARY:" + re.sub(r"([\\;,])", r"\\\1", " ".join(title.split())), "END:VEVENT", "END:VCALENDAR", ""]
    for url, *login in sources:
        for name, each in calendars(url, login) if login else []:
            if wanted.lower() in name.lower():
                call("PUT", f"{each.rstrip('/')}/{uid}.ics", login, "\r\n".join(lines))
                return print(f"Added to {name}.")
    sys.exit("There is no such CalDAV calendar.")


key = os.environ.get("SKILL_KEY", "").replace("webcal://", "https://")
sources = [source.split(maxsplit=2) for source in re.split(r"\s+(?=https?://)", key) if source]
if not sources:
    sys.exit("No calendar. See Set-up in SKILL.md.")
try:
    match sys.argv[1:]:
        case ["list", *words] if len(words) < 3:
            show(sources, *words)
        case ["add", *words] if len(words) in (3, 4):
            add(sources, *words)
        case _:
            sys.exit("See SKILL.md for the verbs.")
except (OSError, ValueError, ParseError) as error:
    sys.exit(f"Failed: {error}")
