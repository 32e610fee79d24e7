"""The zone that a calendar means by a name."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from ical import Component, Rule, wall_time

# Outlook does not describe every zone that it names. These are less their " Standard Time".
WINDOWS = {
    "Africa": "Egypt=Cairo,Morocco=Casablanca,South Africa=Johannesburg,W. Central Africa=Lagos,E. Africa=Nairobi",
    "America": "Alaskan=Anchorage,Pacific=Los_Angeles,Mountain=Denver,US Mountain=Phoenix,Central=Chicago,"
    "Canada Central=Regina,Central America=Guatemala,Central (Mexico)=Mexico_City,Pacific (Mexico)=Tijuana,"
    "Eastern=New_York,US Eastern=Indiana/Indianapolis,Atlantic=Halifax,Newfoundland=St_Johns,SA Pacific=Bogota,"
    "SA Western=La_Paz,SA Eastern=Cayenne,Venezuela=Caracas,Pacific SA=Santiago,E. South America=Sao_Paulo,"
    "Argentina=Argentina/Buenos_Aires,Montevideo=Montevideo",
    "Asia": "Israel=Jerusalem,Middle East=Beirut,Jordan=Amman,Arab=Riyadh,Arabic=Baghdad,Arabian=Dubai,Iran=Tehran,"
    "Pakistan=Karachi,West Asia=Tashkent,India=Kolkata,Sri Lanka=Colombo,Nepal=Kathmandu,Bangladesh=Dhaka,"
    "SE Asia=Bangkok,China=Shanghai,Singapore=Singapore,Taipei=Taipei,Tokyo=Tokyo,Korea=Seoul",
    "Atlantic": "Greenwich=Reykjavik,Azores=Azores",
    "Australia": "W. Australia=Perth,AUS Central=Darwin,Cen. Australia=Adelaide,E. Australia=Brisbane,"
    "AUS Eastern=Sydney,Tasmania=Hobart",
    "Europe": "GMT=London,W. Europe=Berlin,Romance=Paris,Central Europe=Budapest,Central European=Warsaw,"
    "GTB=Bucharest,FLE=Helsinki,E. Europe=Chisinau,Turkey=Istanbul,Belarus=Minsk,Russian=Moscow",
    "Pacific": "Hawaiian=Honolulu,New Zealand=Auckland",
}
NAMES = {
    name: f"{area}/{town}" for area, pairs in WINDOWS.items() for name, town in re.findall(r"([^,]+)=([^,]+)", pairs)
}


def offset(text: str) -> timedelta:
    digits = text.replace(":", "")
    return int(digits[0] + "1") * timedelta(hours=int(digits[1:3]), minutes=int(digits[3:5]))


class Described(tzinfo):
    """A VTIMEZONE."""

    def __init__(self, zone: Component) -> None:
        self.parts = zone.parts
        self.years: dict[int, list[tuple[datetime, timedelta]]] = {}

    def changes(self, year: int) -> list[tuple[datetime, timedelta]]:
        """Enough of them to cover that year, each with its new offset."""
        found = []
        for part in self.parts:
            start = wall_time(part.text("DTSTART"))
            before, after = offset(part.text("TZOFFSETFROM")), offset(part.text("TZOFFSETTO"))
            times = [start, *(wall_time(at) for _, line in part.lines.get("RDATE", []) for at in line.split(","))]
            for _, line in part.lines.get("RRULE", []):
                rule, last = Rule(line, start), datetime(year + 1, 1, 1)
                last = min(last, wall_time(rule.until) + timedelta(1)) if rule.until else last
                times += rule.between(last - timedelta(740), last)
            # A time that the clocks skip has the old offset.
            found += [(at + max(after - before, timedelta()), after) for at in times]
            found += [(datetime.min, before)] * (start == min(wall_time(it.text("DTSTART")) for it in self.parts))
        return sorted(found)

    def utcoffset(self, at: datetime | None) -> timedelta:
        wall = (at or datetime.now()).replace(tzinfo=None)
        if wall.year not in self.years:
            self.years[wall.year] = self.changes(wall.year)
        return [after for since, after in self.years[wall.year] if since <= wall][-1]

    def dst(self, at: datetime | None) -> None:
        return None

    def tzname(self, at: datetime | None) -> None:
        return None


def find(name: str, calendar: Component) -> tzinfo | None:
    """The host's own rules come first, since those in a calendar can be years old."""
    described = [it for it in calendar.parts if it.kind == "VTIMEZONE" and it.text("TZID") == name and it.parts]
    windows = "" if described else NAMES.get(name.replace(" Standard Time", ""), "")
    # Some programs put a path of their own before the name.
    for key in (windows, name, *("/".join(name.split("/")[-depth:]) for depth in (3, 2))):
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(key)
    if described:
        return Described(described[0])
    if shown := re.match(r"\((?:UTC|GMT) ?([+-]\d\d:\d\d)?\)(.*)", name):
        towns = re.findall(r"\w[\w ]*", shown[2].replace("Time", "").replace("(", ","))
        keys = (key for town in towns for it, key in NAMES.items() if town.strip() in (it, key.split("/")[-1]))
        return find(next(keys, ""), Component("")) or timezone(offset(shown[1] or "+0000"))
    return None
