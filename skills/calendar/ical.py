"""iCalendar's syntax (RFC 5545), and the times that its recurrence rules give."""

import re
from calendar import isleap, monthrange
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from itertools import count

LINE = re.compile(r'([\w-]+)((?:;(?:"[^"]*"|[^";:])*)*+):(.*)')
PARAMETER = re.compile(r';([\w-]+)=("[^"]*"|[^;]*)')
WEEKDAYS = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
SECONDS = {"W": 604_800, "D": 86_400, "H": 3600, "M": 60, "S": 1}


@dataclass
class Component:
    kind: str
    lines: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    parts: list["Component"] = field(default_factory=list)

    def all(self, kind: str) -> list["Component"]:
        found = [self]
        for each in found:
            found.extend(each.parts)
        return [each for each in found if each.kind == kind]

    def text(self, name: str) -> str:
        value = (self.lines.get(name) or [("", "")])[0][1]
        return re.sub(r"\\(.)", lambda found: " " if found[1] in "nN" else found[1], value).strip()

    def parameter(self, name: str, wanted: str) -> str:
        return parameters(self.lines.get(name, [("", "")])[0][0]).get(wanted, "")


def parameters(text: str) -> dict[str, str]:
    return {name.upper(): value.strip('"') for name, value in PARAMETER.findall(text)}


def parse(data: bytes) -> list[Component]:
    """The calendars in a file."""
    stack = [Component("")]
    # A line may be folded in the middle of a letter.
    for line in re.split(r"[\r\n]+", re.sub(rb"\r*\n[ \t]", b"", data).decode("utf-8-sig", "replace")):
        if not (found := LINE.match(line)):
            continue
        name, value = found[1].upper(), found[3].strip()
        if name == "BEGIN":
            stack.append(Component(value.upper()))
            stack[-2].parts.append(stack[-1])
        elif name == "END" and len(stack) > 1:
            stack.pop()
        else:
            stack[-1].lines.setdefault(name, []).append((found[2], value))
    if len(stack) > 1 or not stack[0].parts:
        raise ValueError("it is cut short" if stack[0].parts else "that address gives no calendar")
    return stack[0].parts


def wall_time(value: str) -> datetime:
    """What the clock shows, in whichever zone. A date is its midnight."""
    return datetime.fromisoformat(value.strip().upper().removesuffix("Z")).replace(tzinfo=None)


def duration(value: str) -> timedelta:
    seconds = sum(int(number) * SECONDS[unit] for number, unit in re.findall(r"(\d+)([WDHMS])", value.upper()))
    return timedelta(seconds=-seconds if value.startswith("-") else seconds)


class Rule:
    """An RRULE. UNTIL is left to the caller, who knows the zone."""

    def __init__(self, text: str, start: datetime) -> None:
        parts = dict(re.findall(r"(\w+)=([^;]+)", text.upper().replace(" ", "")))
        self.start, self.frequency, self.until = start, parts.get("FREQ", ""), parts.get("UNTIL", "")
        if self.frequency not in ("YEARLY", "MONTHLY", "WEEKLY", "DAILY", "HOURLY", "MINUTELY"):
            raise ValueError("it repeats in a way that I do not know")
        if parts.get("RSCALE", "GREGORIAN") != "GREGORIAN":
            raise ValueError("it repeats by another calendar than the Gregorian")
        self.interval, self.count = max(int(parts.get("INTERVAL", 1)), 1), int(parts.get("COUNT", 0))
        self.week_start = WEEKDAYS.index(parts.get("WKST", "MO"))
        days = re.findall(r"([+-]?\d*)([A-Z]{2})", parts.pop("BYDAY", ""))
        self.weekdays = [(int(nth or 0), WEEKDAYS.index(day)) for nth, day in days]
        self.by = {name[2:]: set(map(int, value.split(","))) for name, value in parts.items() if name[:2] == "BY"}
        # What the rule leaves open is as in the first occurrence.
        if not self.weekdays and not self.by.keys() & {"MONTHDAY", "YEARDAY"}:
            if self.frequency == "WEEKLY" or "WEEKNO" in self.by:
                self.weekdays = [(0, start.weekday())]
            elif self.frequency in ("MONTHLY", "YEARLY"):
                self.by["MONTHDAY"] = {start.day}
                if self.frequency == "YEARLY":
                    self.by.setdefault("MONTH", {start.month})
        self.step = {"HOURLY": 3600, "MINUTELY": 60}.get(self.frequency)
        hours = self.by.get("HOUR", range(24) if self.step else [start.hour])
        minutes = self.by.get("MINUTE", range(60) if self.step == 60 else [start.minute])
        seconds = self.by.get("SECOND", [start.second])
        self.times = sorted(time(hour, minute, second) for hour in hours for minute in minutes for second in seconds)

    def between(self, first: datetime, last: datetime) -> Iterator[datetime]:
        """In order, after the start."""
        left, stride = self.count - 1, 1 if self.step else self.interval
        origin = self.period(self.start)
        # Only a count needs the occurrences before the first that is wanted.
        skipped = 0 if self.count > 0 else max(self.period(first) - origin, 0) // stride
        for period in count(origin + skipped * stride, stride):
            if period > self.period(last):
                return
            for at in self.within(period):
                if at > last or left == 0:
                    return
                if at > self.start:
                    left -= 1
                    if at >= first:
                        yield at

    def period(self, day: date) -> int:
        """The number of the year, month, week or day that holds it."""
        week = (day.toordinal() - 1 - self.week_start) // 7
        numbers = {"YEARLY": day.year, "MONTHLY": day.year * 12 + day.month - 1, "WEEKLY": week}
        return numbers.get(self.frequency, day.toordinal())

    def within(self, period: int) -> list[datetime]:
        if self.frequency == "YEARLY":
            first, length = date(period, 1, 1), 365 + isleap(period)
        elif self.frequency == "MONTHLY":
            first = date(period // 12, period % 12 + 1, 1)
            length = monthrange(first.year, first.month)[1]
        elif self.frequency == "WEEKLY":
            first, length = date.fromordinal(period * 7 + 1 + self.week_start), 7
        else:
            first, length = date.fromordinal(period), 1
        days = filter(self.has_day, (first + timedelta(number) for number in range(length)))
        found = [datetime.combine(day, at) for day in days for at in self.times]
        if step := self.step:
            origin = (self.start - datetime.min).total_seconds() // step
            return [at for at in found if ((at - datetime.min).total_seconds() // step - origin) % self.interval == 0]
        return [at for place, at in enumerate(found, 1) if self.allows("SETPOS", place, len(found))]

    def allows(self, name: str, place: int, total: int) -> bool:
        """A negative number counts from the end."""
        return name not in self.by or place in self.by[name] or place - total - 1 in self.by[name]

    def has_day(self, day: date) -> bool:
        if not self.allows("MONTH", day.month, 12):
            return False
        in_month = day.day, monthrange(day.year, day.month)[1]
        in_year = day.timetuple().tm_yday, 365 + isleap(day.year)
        place, total = in_month if self.frequency == "MONTHLY" or "MONTH" in self.by else in_year
        is_counted = self.frequency in ("MONTHLY", "YEARLY")
        nths = 0, (place + 6) // 7, -((total - place) // 7) - 1
        weekdays = (weekday for nth, weekday in self.weekdays if nth in nths or not is_counted)
        # A week is of the year that has its fourth day.
        middle = day + timedelta(3 - (day.weekday() - self.week_start) % 7)
        week, days_left = (middle.timetuple().tm_yday + 6) // 7, (date(middle.year, 12, 31) - middle).days
        return (
            self.allows("MONTHDAY", *in_month)
            and self.allows("YEARDAY", *in_year)
            and self.allows("WEEKNO", week, week + days_left // 7)
            and (not self.weekdays or day.weekday() in weekdays)
        )
