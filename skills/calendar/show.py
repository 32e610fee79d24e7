import json
import sys
from datetime import datetime, timedelta
from importlib import import_module
from pathlib import Path

sys.path += map(str, Path.home().glob(".local/opt/recurring-ical-events@*/lib/*/site-packages"))
try:
    ical, recurring = import_module("icalendar"), import_module("recurring_ical_events")
except ImportError:
    sys.exit("Install pip:recurring-ical-events with the programs skill.")

first = datetime.fromisoformat(sys.argv[1])
span, lines = (first.astimezone(), (first + timedelta(int(sys.argv[2]))).astimezone()), []
for text in json.load(sys.stdin):
    try:
        for event in recurring.of(ical.Calendar.from_ical(text.encode())).between(*span):
            start, end = event.start, event.end
            if isinstance(start, datetime):
                start, end = start.astimezone(), end.astimezone()
                when = f"{start:%F %a %R}-{end:%R}" + f" on {end:%F}" * (end.date() > start.date())
            else:
                when = f"{start:%F %a} (all day" + f" until {end - timedelta(1)}" * ((end - start).days > 1) + ")"
            if event.get("STATUS") != "CANCELLED":
                what = " @ ".join(str(event[key]) for key in ("SUMMARY", "LOCATION") if event.get(key))
                lines.append(" ".join([when, *what.split()])[:250])
    except Exception as error:  # One bad calendar must not hide the others.
        print(f"Could not read a calendar: {error!s:.100}")
print("\n".join(sorted(lines)) or "No events.")
