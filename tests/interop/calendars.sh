# shellcheck shell=bash
use_python calendars recurring-ical-events==3.10.3
