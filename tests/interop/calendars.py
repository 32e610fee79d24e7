"""The calendar skill's reader against recurring-ical-events and dateutil, on the files in their tests."""

import os
import random
import re
import sys
import time
import warnings
from datetime import datetime, timedelta
from importlib import import_module
from pathlib import Path
from zoneinfo import ZoneInfo

sys.path.insert(0, str(Path(__file__).parents[2] / "skills/calendar"))
sys.dont_write_bytecode = True
events, ical, zones = map(import_module, ("events", "ical", "zones"))
icalendar, recurring, rrule = map(import_module, ("icalendar", "recurring_ical_events", "dateutil.rrule"))

# The files that we read otherwise, and why.
DIFFERENT = {
    "issue_1633_rdate_with_dates": "an extra date keeps the event's time of day",
    "issue_1633_rdate_with_dates_and_tzid": "the same",
    "issue_201_mixed_datetime_and_date": "an event that starts on a date lasts whole days",
    "issue_201_test_matrix": "the same",
    "issue_253_additional_recurrence_id": "a changed occurrence that the rule no longer has is still shown",
    "issue_28_rrule_with_UTC_endinginZ": "Exchange's UNTIL is the last day's midnight in its own zone",
    "issue_75_range_parameter": "an UNTIL that is a date includes that day",
    "multiple_rrule": "the first occurrence counts towards COUNT, as RFC 5545 has it",
}
DIFFERENT |= {
    f"issue_526_calendar_with_{name}": "its zone is described only in another file, which the library remembers"
    for name in ("events", "event_subset", "different_events", "shuffeled_events")
}


def theirs(data: bytes, first: datetime, last: datetime) -> set[str]:
    lines = set()
    for event in recurring.of(icalendar.Calendar.from_ical(data)).between(first.astimezone(), last.astimezone()):
        start, end = event.start, event.end
        if isinstance(start, datetime):
            start, end = start.astimezone(), end.astimezone()
            when = f"{start:%F %a %R}-{end:%R}" + f" on {end:%F}" * (end.date() > start.date())
        else:
            when = f"{start:%F %a} (all day" + f" until {end - timedelta(1)}" * ((end - start).days > 1) + ")"
        what = " @ ".join(str(event[key]).strip() for key in ("SUMMARY", "LOCATION") if str(event.get(key, "")).strip())
        if event.get("STATUS") != "CANCELLED":
            lines.add(" ".join([when, *what.split()])[:250])
    return lines


def files() -> None:
    """Each in its last two years with events, and five years on."""
    paths = [
        path for it in (icalendar, recurring) for path in Path(str(it.__file__)).parent.glob("test*/calendars/*.ics")
    ]
    compared, occurrences, different = 0, 0, set()
    for path in sorted(paths):
        data = path.read_bytes()
        starts = re.findall(rb"(?s)BEGIN:VEVENT.*?\nDTSTART[^\n]*:(\d{4})", data)
        years = sorted({int(year) for year in starts if 1970 < int(year) < 2100})
        if not years:
            continue
        for zone, year in zip(("Europe/Berlin", "America/Los_Angeles", "Australia/Sydney"), (0, -1, 5), strict=True):
            os.environ["TZ"] = zone
            time.tzset()
            first = datetime(years[-1] + year, 1, 1)
            last = first + timedelta(731)
            try:
                expected = theirs(data, first, last)
            except Exception:
                continue
            try:
                found = {re.sub(r" \(in the unknown zone .*?\)", "", it) for it in events.lines(data, first, last)}
            except ValueError as error:
                found = {str(error)}
            compared, occurrences = compared + (year == 0), occurrences + len(expected)
            if found != expected and path.stem not in different:
                different.add(path.stem)
                if path.stem not in DIFFERENT:
                    print(
                        path.stem,
                        zone,
                        "\n  ours:",
                        sorted(found - expected)[:2],
                        "\n  theirs:",
                        sorted(expected - found)[:2],
                    )
    print(f"{compared} files with {occurrences} occurrences; {len(different)} are read differently")
    assert different == DIFFERENT.keys(), different ^ DIFFERENT.keys()


def rules() -> None:
    choose, compared = random.Random(5545), 0

    def some(values: list[object]) -> str:
        return ",".join(map(str, choose.sample(values, choose.randint(1, 3))))

    for _ in range(3000):
        frequency = choose.choice(["YEARLY", "MONTHLY", "WEEKLY", "DAILY", "HOURLY"])
        nth = choose.choice(["", "1", "2", "-1", "-2"]) if frequency in ("YEARLY", "MONTHLY") else ""
        parts = [f"INTERVAL={choose.randint(2, 5)}", f"WKST={choose.choice(ical.WEEKDAYS)}", "COUNT=40"]
        parts += [f"BYMONTH={some([*range(1, 13)])}", f"BYDAY={some([nth + day for day in ical.WEEKDAYS])}"]
        parts += [f"BYMONTHDAY={some([1, 13, 28, 29, -1])}"] * (frequency != "WEEKLY" and not nth)
        parts += [f"BYSETPOS={choose.choice([1, -1])}"] * (frequency in ("YEARLY", "MONTHLY"))
        text = ";".join([f"FREQ={frequency}", *choose.sample(parts, choose.randint(0, 4))])
        seed = datetime(2020, 1, 1, 9) + timedelta(choose.randrange(1500))
        if not (start := next(iter(rrule.rrulestr(text, dtstart=seed)), None)):
            continue
        first = start + timedelta(choose.randrange(1, 400))
        last = first + timedelta(30 if frequency == "HOURLY" else 1500)
        expected = rrule.rrulestr(text, dtstart=start).between(first, last, inc=True)
        assert list(ical.Rule(text, start).between(first, last)) == expected, (text, start)
        compared += 1
    print(f"{compared} random rules agree")


def windows_zones() -> None:
    known = import_module("icalendar.timezone.windows_to_olson").WINDOWS_TO_OLSON
    for name, ours in zones.NAMES.items():
        full = re.sub(r"( \(.*\))?$", r" Standard Time\1", name, count=1)
        for day in (datetime(2030, 1, 1) + timedelta(days) for days in range(365)):
            assert ZoneInfo(ours).utcoffset(day) == ZoneInfo(known[full]).utcoffset(day), name
    print(f"{len(zones.NAMES)} of {len(known)} Windows zones are known by name")


def described_zones() -> None:
    """The reader takes a zone with a known name from the host, so those in the files would otherwise go untried."""
    compared = 0
    for path in sorted(Path(str(recurring.__file__)).parent.glob("test/calendars/*.ics")):
        for block in re.findall(rb"(?s)BEGIN:VTIMEZONE.*?END:VTIMEZONE", path.read_bytes())[:1]:
            try:
                other = icalendar.Timezone.from_ical(block).to_tz(lookup_tzid=False)
            except ValueError:
                continue
            ours = zones.Described(ical.parse(block)[0])
            for noon in (datetime(2024, 1, 1, 12) + timedelta(days) for days in range(366)):
                assert ours.utcoffset(noon) == noon.replace(tzinfo=other).utcoffset(), (path.stem, noon)
            compared += 1
    print(f"{compared} described zones agree")


warnings.simplefilter("ignore")
windows_zones()
described_zones()
files()
rules()
