"""What is on in a span of days, in the owner's time."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import chain

import zones
from ical import Component, Rule, duration, parameters, parse, wall_time

# More than any two zones differ by.
MARGIN = timedelta(2)


class Calendar:
    """A time with no zone is the owner's."""

    def __init__(self, source: Component) -> None:
        self.source = source
        self.zones: dict[str, tzinfo | None] = {}

    def zone(self, name: str) -> tzinfo | None:
        if name not in self.zones:
            self.zones[name] = zones.find(name, self.source)
        return self.zones[name]

    def times(self, event: Component, name: str) -> Iterator[tuple[datetime, bool, str]]:
        """Each with whether it is only a date, and with its end if it is a period."""
        for given, line in event.lines.get(name, []):
            zone = parameters(given).get("TZID") or self.source.text("X-WR-TIMEZONE")
            for value, _, end in (each.upper().partition("/") for each in line.split(",") if each):
                place = UTC if value.endswith("Z") else self.zone(zone) if "T" in value else None
                yield wall_time(value).replace(tzinfo=place), "T" not in value, end


class Event:
    def __init__(self, calendar: Calendar, source: Component) -> None:
        self.calendar, self.source = calendar, source
        self.version = source.text("SEQUENCE").zfill(12)
        if not (start := next(calendar.times(source, "DTSTART"), None)):
            raise ValueError("it has no start")
        self.start, self.all_day, _ = start
        end = next(calendar.times(source, "DTEND"), [None])[0]
        if source.text("X-MICROSOFT-CDO-ALLDAYEVENT") == "TRUE" and self.start.time() == time():
            self.all_day = True
        if self.all_day:
            self.start = self.start.replace(tzinfo=None)
        if end and (self.all_day or end.tzinfo in (None, self.start.tzinfo)):
            self.length = end.replace(tzinfo=self.start.tzinfo) - self.start
        else:
            self.length = end - self.start.astimezone(UTC) if end else duration(source.text("DURATION"))
        if self.length < timedelta():
            self.start, self.length = self.start + self.length, -self.length
        self.length = max(self.length, timedelta(self.all_day))

    def key(self, at: datetime, is_date: bool = False) -> date | float:
        """Names an occurrence. Programs name those of an all-day event by a midnight too."""
        if self.all_day and at.tzinfo is UTC:
            return (at + timedelta(hours=12)).date()
        return at.date() if is_date or self.all_day else self.zoned(at).timestamp()

    def zoned(self, at: datetime) -> datetime:
        return at.replace(tzinfo=None if self.all_day else at.tzinfo or self.start.tzinfo)

    def by_rules(self, name: str, first: datetime, last: datetime) -> Iterator[datetime]:
        for rule in (
            Rule(line, self.start.replace(tzinfo=None)) for _, line in self.source.lines.get(name, []) if line
        ):
            until = wall_time(rule.until) if rule.until else last
            end = until.replace(tzinfo=UTC if rule.until.endswith("Z") else None)
            # Outlook gives the last day's midnight in its own zone, and others the second before the next.
            if self.all_day and end.tzinfo and not end.second:
                end += timedelta(hours=12)
            limit = self.zoned(end if "T" in rule.until else datetime.combine(end, time.max)).timestamp()
            later = map(self.zoned, rule.between(first, min(last - MARGIN, until) + MARGIN))
            starts = chain([self.start] * (name == "RRULE"), later)
            yield from (start for start in starts if not rule.until or start.timestamp() <= limit)

    def exceptions(self) -> set[date | float]:
        return {self.key(at, is_date) for at, is_date, _ in self.calendar.times(self.source, "EXDATE")}

    def occurrences(self, first: datetime, last: datetime) -> Iterator[tuple[datetime, timedelta]]:
        """Starts and lengths: all that touch the span, and some more."""
        first -= self.length
        starts = self.by_rules("RRULE", first, last) if self.source.text("RRULE") else [self.start]
        found = {self.key(at): (at, self.length) for at in starts}
        for at, is_date, end in self.calendar.times(self.source, "RDATE"):
            length = duration(end) if "P" in end else wall_time(end) - at.replace(tzinfo=None) if end else self.length
            start = self.zoned(datetime.combine(at, self.start.time()) if is_date else at)
            found[self.key(start)] = start, length
        gone = self.exceptions() | set(map(self.key, self.by_rules("EXRULE", first, last)))
        return (each for key, each in found.items() if not gone & {key, each[0].date()})

    def line(self, start: datetime, length: timedelta, first: datetime, last: datetime) -> str | None:
        """`None` if it is not on in the span."""
        if self.source.text("STATUS").upper() == "CANCELLED":
            return None
        if not first - length - MARGIN < start.replace(tzinfo=None) < last + MARGIN:
            return None
        end = start + length
        if not self.all_day:
            start, end = start.astimezone().replace(tzinfo=None), end.astimezone().replace(tzinfo=None)
        if start >= last or (end <= first and start < first):
            return None
        if self.all_day:
            when = "(all day" + f" until {end - timedelta(1):%F}" * (length.days > 1) + ")"
        else:
            when = f"{start:%R}-{end:%R}" + f" on {end:%F}" * (end.date() > start.date())
            if (zone := self.source.parameter("DTSTART", "TZID")) and not self.start.tzinfo:
                when += f" (in the unknown zone {zone:.40})"
        what = " @ ".join(filter(None, map(self.source.text, ("SUMMARY", "LOCATION"))))
        return " ".join([f"{start:%F %a}", when, *what.split()])[:250]


def series(calendar: Calendar, sources: list[Component], first: datetime, last: datetime) -> Iterator[str | None]:
    """The lines of an event and of the changes to its single occurrences."""
    for source in sources:
        # An occurrence that is only cancelled may have no time of its own.
        source.lines.setdefault("DTSTART", source.lines.get("RECURRENCE-ID", []))
    events = sorted(
        (Event(calendar, source) for source in sources if source.lines["DTSTART"]), key=lambda it: it.version
    )
    main = next((event for event in reversed(events) if not event.source.text("RECURRENCE-ID")), None)
    changed, deleted = {}, main.exceptions() if main else set()
    for event in events:
        for at, is_date, _ in calendar.times(event.source, "RECURRENCE-ID"):
            key = (main or event).key(at, is_date)
            # It may have been changed, and later deleted.
            if not (main and key in deleted and event.version < main.version):
                changed[key] = at, event
    yield from (event.line(event.start, event.length, first, last) for _, event in changed.values())
    if not main:
        return
    # Some feeds give one id to many events.
    for twin in events:
        differs = twin.start != main.start or twin.source.text("SUMMARY") != main.source.text("SUMMARY")
        if twin.version == main.version and differs and not twin.source.text("RECURRENCE-ID"):
            yield from series(calendar, [twin.source], first, last)
    onward = {
        main.zoned(at).timestamp(): (main.zoned(event.start) - main.zoned(at), event)
        for at, event in changed.values()
        if event.source.parameter("RECURRENCE-ID", "RANGE") == "THISANDFUTURE"
    }
    reach = MARGIN + max((abs(shift) + event.length for shift, event in onward.values()), default=timedelta())
    for start, length in main.occurrences(first - reach, last + reach):
        if changed.keys() & {main.key(start), start.date()}:
            continue
        if earlier := [since for since in onward if since < start.timestamp()]:
            shift, event = onward[max(earlier)]
            yield event.line(start + shift, event.length, first, last)
        else:
            yield main.line(start, length, first, last)


def lines(data: bytes, first: datetime, last: datetime) -> Iterator[str]:
    for calendar in map(Calendar, parse(data)):
        events: dict[object, list[Component]] = {}
        for source in calendar.source.all("VEVENT"):
            events.setdefault(source.text("UID") or id(source), []).append(source)
        for sources in events.values():
            try:
                yield from filter(None, series(calendar, sources, first, last))
            # One must not hide the others.
            except (ValueError, OverflowError, IndexError, OSError, TypeError) as error:
                yield f"Could not read the event {sources[0].text('SUMMARY'):.80}: {error!s:.80}"
