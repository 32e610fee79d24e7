"""The image's network units, with Debian's wpa_supplicant on the kernel's simulated radios. A minute lasts a second."""

from guest import Machine, machine
from harness import eventually, has, ok

from rig import require, scratch

UNITS = [f"etc/systemd/system/peaclaw-{name}.service" for name in ("wifi", "radio-watch", "recheck")]
FILES = ["usr/lib/peaclaw/radio-watch", "usr/lib/peaclaw/firmware", "etc/modprobe.d/peaclaw-radio.conf"]
NAME, TYPED, PASSWORD = "Caf\u00e9", "Cafe\u0301", "seven herons"


def start_router(guest: Machine, offers: str, protection: int) -> None:
    """It has a network namespace of its own, so that packets really cross the air."""
    network = f'ssid="{NAME}"\npsk="{PASSWORD}"\nmode=2\nfrequency=2412\nproto=RSN\npairwise=CCMP\ngroup=CCMP'
    guest.as_root(f"echo 'network={{\n{network}\nkey_mgmt={offers}\nieee80211w={protection}\n}}' >/run/router.conf")
    guest.as_root("systemd-run --unit router ip netns exec router wpa_supplicant -i wlan1 -c /run/router.conf")
    guest.as_root("systemctl restart peaclaw-wifi")
    eventually(lambda: "wpa_state=COMPLETED" in link(guest), f"the router that offers {offers} was not joined")


def link(guest: Machine) -> str:
    return guest.as_root("wpa_cli -i wlan0 status || true")


def driver(guest: Machine) -> None:
    guest.as_root("modprobe brcmfmac && grep -x 1 /sys/module/brcmfmac/parameters/roamoff")
    require("unknown parameter" not in guest.as_root("dmesg"), "the driver does not know an option")
    ok("the Pi's driver takes its options")

    guest.as_root("echo from the owner >/boot/brcmfmac43436-sdio.bin && modprobe test_firmware")
    request = "printf brcm/brcmfmac43430b0-sdio.bin >/sys/devices/virtual/misc/test_firmware/trigger_request"
    guest.as_root(f"! {request}")
    has(guest.as_root(f"/usr/lib/peaclaw/firmware && {request} && cat /dev/test_firmware"), "from the owner")
    ok("the kernel loads firmware from the boot partition")


def recheck(guest: Machine) -> str:
    guest.as_root(
        "systemctl start peaclaw-recheck && while systemctl -q is-active peaclaw-recheck; do /bin/sleep 1; done"
    )
    require(not guest.as_root("journalctl --quiet -u peaclaw-recheck"), "renewing the status file writes to the log")
    return guest.as_root("cat /boot/peaclaw-status.txt")


def story(guest: Machine) -> None:
    def log() -> str:
        return guest.as_root("journalctl -o cat -u peaclaw-radio-watch")

    def minutes() -> int:
        return int(guest.as_root("wc -l </run/minutes"))

    guest.as_root(f"printf 'wifi_name = {TYPED}\\nwifi_password = {PASSWORD}\\n' >/boot/peaclaw.txt")
    guest.as_root("ln -s /opt/peaclaw /usr/bin/ && peaclaw appliance provision")
    guest.as_root("sed -i '1i ctrl_interface=/run/wpa_supplicant' /run/peaclaw-system/wifi.conf")
    guest.as_root(
        "printf '#!/bin/sh\\necho >>/run/minutes; exec /bin/sleep 1' | install /dev/stdin /usr/local/bin/sleep"
    )
    guest.as_root("systemctl mask --runtime reboot.target && touch /run/minutes")
    guest.as_root("modprobe mac80211_hwsim && ip netns add router && iw phy phy1 set netns name router")
    guest.as_root("ip -n router address add 192.168.1.1/24 dev wlan1")

    start_router(guest, "WPA-PSK SAE", 1)
    has(link(guest), "key_mgmt=WPA2-PSK")
    has(guest.as_root("iw dev wlan0 get power_save"), "off")
    ok("a name with its accent typed the other way is joined, by WPA2 where both are offered, with no power saving")
    guest.as_root("systemctl stop router")
    start_router(guest, "SAE", 2)
    has(link(guest), "key_mgmt=SAE")
    ok("a router that allows only WPA3 is joined")

    guest.as_root("ip address add 192.168.1.5/24 dev wlan0 && ip route add default via 192.168.1.1")
    guest.as_root("cd /proc/sys/net/ipv4/neigh/wlan0; echo 200 >base_reachable_time_ms; echo 0 >delay_first_probe_time")
    since = minutes()
    eventually(lambda: minutes() > since + 20, "the watch does not run")
    require("Reloading" not in log(), "a quiet link was taken for a dead one")
    ok("a link with no traffic of its own is left alone")

    has(recheck(guest), "It has the address 192.168.1.5")
    ok("the status file gives the address, and renewing it logs nothing")

    number = guest.as_root("cat /sys/class/net/wlan0/ifindex")
    guest.as_root("systemctl stop router")
    eventually(lambda: "Restarting." in log(), "the watch never asked for a restart")
    require(log().count("Reloading mac80211_hwsim") == 1, log())
    require(guest.as_root("cat /sys/class/net/wlan0/ifindex") != number, "the driver was not reloaded")
    has(guest.as_root("systemctl is-active peaclaw-wifi"), "active")
    ok("a dead link has its driver reloaded once, and a radio that stays deaf asks for a restart")


def main() -> None:
    with scratch() as folder, machine(folder, "", *UNITS, *FILES) as started:
        story(started)
        driver(started)


if __name__ == "__main__":
    main()
