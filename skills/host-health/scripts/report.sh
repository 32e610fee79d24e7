#!/bin/sh
# Uses only /proc, /sys and df, which every host has and the sandbox shows.

read -r seconds _ </proc/uptime
echo "Uptime: $((${seconds%.*} / 3600)) h $((${seconds%.*} / 60 % 60)) min"

read -r one five fifteen _ </proc/loadavg
echo "Load: $one $five $fifteen on $(nproc) cores"

while read -r name kilobytes _; do
    case $name in
    MemTotal: | MemAvailable: | SwapTotal: | SwapFree:) echo "$name $((kilobytes / 1024)) MB" ;;
    esac
done </proc/meminfo

echo "Disk of the workspace:"
df -h .

for zone in /sys/class/thermal/thermal_zone*; do
    millidegrees=$(cat "$zone/temp" 2>/dev/null) || continue
    echo "Temperature of $(cat "$zone/type"): $((millidegrees / 1000)) C"
done

for alarm in /sys/class/hwmon/hwmon*/in0_lcrit_alarm; do
    [ ! -r "$alarm" ] || echo "Under-voltage alarm: $(cat "$alarm")"
done
