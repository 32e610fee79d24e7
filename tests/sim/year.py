"""Writes the jobs of the year simulation, with the times that cronsim and zoneinfo give them.

pip install cronsim==2.9 && python3 tests/sim/year.py > src/testing/year.txt
"""

import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import groupby, pairwise, takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim

# A year that has passed, so that no later edition of the zone database moves it.
START, END = datetime(2025, 1, 1, tzinfo=UTC), datetime(2026, 1, 1, tzinfo=UTC)
JOBS = 200
# Changes at 02:00, at 01:00, at midnight and by half an hour, in both hemispheres, and none.
ZONES = [
    "Europe/Berlin",
    "Europe/London",
    "America/New_York",
    "America/Santiago",
    "Africa/Cairo",
    "Australia/Lord_Howe",
    "Pacific/Auckland",
    "Asia/Kathmandu",
]


def expression(dice: random.Random) -> str:
    """Most fall in the small hours and on Sundays, where the clocks change."""
    minute, hour = dice.choice([0, 15, 30, 45, 59]), dice.choice([0, 1, 2, 2, 3, 9, 23])
    return dice.choice(
        [
            f"{minute} {hour} * * *",
            f"{minute} {hour} * * *",
            f"{minute} {hour} * * 0",
            f"{minute} {hour} * * 1-5",
            f"{minute} {hour},14 * * 0,5",
            f"{minute} {hour} {dice.randint(1, 31)} * *",
            f"{minute} {hour} L * *",
            f"{minute} {hour} 1,15 * 0",
            f"{minute} * * 3,10,11 0",
        ]
    )


def job(number: int, dice: random.Random) -> tuple[str, str, Iterator[datetime]]:
    zone = ZoneInfo(ZONES[number % len(ZONES)])
    if number % 10 == 8:
        period = timedelta(minutes=dice.randint(1000, 20_000))
        return zone.key, f"every {period // timedelta(minutes=1)}m", (START + period * n for n in range(1, 1000))
    if number % 10 == 9:
        local = (START + timedelta(days=dice.randint(1, 360), minutes=dice.randrange(1440))).replace(tzinfo=zone)
        return zone.key, f"{local:%Y-%m-%dT%H:%M}", iter([local])
    cron = expression(dice)
    return zone.key, f"cron {cron}", CronSim(cron, START.astimezone(zone))


def main() -> None:
    dice = random.Random(2025)
    print("# Made by tests/sim/year.py. Zone; schedule; minutes between times, from 2025, as GAP or GAP*COUNT.")
    for number in range(JOBS):
        zone, schedule, times = job(number, dice)
        minutes = [int(time.timestamp()) // 60 for time in [START, *takewhile(lambda time: time < END, times)]]
        gaps = [(gap, len(list(same))) for gap, same in groupby(b - a for a, b in pairwise(minutes))]
        print(zone, schedule, " ".join(f"{gap}*{count}" if count > 1 else str(gap) for gap, count in gaps), sep=";")


if __name__ == "__main__":
    main()
