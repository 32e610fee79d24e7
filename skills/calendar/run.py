"""Fetches calendars from ICS addresses and CalDAV servers, and adds events to the latter."""

import base64
import gzip
import os
import re
import sys
import uuid
import zlib
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urljoin, urlsplit
from urllib.request import Request, urlopen
from xml.etree.ElementTree import Element, ParseError, fromstring

import events

MOST_BYTES, MOST_LINES = 30_000_000, 400
FAILURES = OSError, ValueError, OverflowError, EOFError, ParseError, HTTPException, zlib.error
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
    answer = urlopen(request, timeout=25)
    # A server may compress though it was not asked to.
    return bytes((gzip.open(answer) if answer.headers["Content-Encoding"] == "gzip" else answer).read(MOST_BYTES))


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


def show(sources: list[list[str]], days: str = "1", day: str = "") -> None:
    first = datetime.combine(date.fromisoformat(day) if day else date.today(), time())
    last, failed = first + timedelta(int(days)), False
    lines: list[str] = []
    query = QUERY.format(first - timedelta(2), last + timedelta(2))
    for url, *login in sources:
        try:
            if not login:
                lines += events.lines(call("GET", url, []), first, last)
            for _, each in calendars(url, login) if login else []:
                for data in fromstring(call("REPORT", each, login, query)).iterfind(".//{*}calendar-data"):
                    lines += events.lines(data.text.encode(), first, last) if data.text else []
        except FAILURES as error:
            failed = True
            print(f"Could not read {urlsplit(url).hostname}: {error}")
    # An invitation can be in two calendars. What could not be read comes first, so that it is never cut off.
    lines = sorted(set(lines), key=lambda line: (line[0].isdigit(), line))
    if len(lines) > MOST_LINES:
        lines[MOST_LINES:] = [f"And {len(lines) - MOST_LINES} more. Ask for fewer days."]
    print("\n".join(lines) or ("No events in what could be read." if failed else "No events."))


def add(sources: list[list[str]], title: str, when: str, minutes: str, wanted: str = "") -> None:
    start, uid = datetime.fromisoformat(when).astimezone(UTC), uuid.uuid4()
    times = {"DTSTAMP": datetime.now(UTC), "DTSTART": start, "DTEND": start + timedelta(minutes=int(minutes))}
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:peaclaw", "BEGIN:VEVENT", f"UID:{uid}"]
    lines += [f"{name}:{at:%Y%m%dT%H%M%SZ}" for name, at in times.items()]
    lines += ["SUMMARY:" + re.sub(r"([\\;,])", r"\\\1", " ".join(title.split())), "END:VEVENT", "END:VCALENDAR", ""]
    for url, *login in sources:
        for name, each in calendars(url, login) if login else []:
            if wanted.lower() in name.lower():
                call("PUT", f"{each.rstrip('/')}/{uid}.ics", login, "\r\n".join(lines))
                return print(f"Added to {name}.")
    sys.exit("There is no such CalDAV calendar.")


key = re.sub("webcals?://", "https://", os.environ.get("SKILL_KEY", ""))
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
except FAILURES as error:
    sys.exit(f"Failed: {error}")
