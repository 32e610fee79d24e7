"""The conformance suite against ngircd and InspIRCd, each with Anope as its services, and against a bare ngircd."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import has, listening, ok
from irc_world import CASES, PASSWORD, IrcWorld, Person, a_nick_in_use_and_pacing, an_account_in_no_channel, who_am_i
from suite import Bot, conform
from world import Chat

from rig import environment, require, scratch, serve_tls

NGIRCD = """
[Global]
Name = irc.test
Info = Test
Listen = 127.0.0.1
Ports = {port}
ServerUID = irc
ServerGID = irc
[Options]
DNS = no
Ident = no
PAM = no
"""

LINKED = """
[Limits]
MaxConnectionsIP = 0
MaxPenaltyTime = 0
[SSL]
CertFile = {folder}/server.pem
KeyFile = {folder}/server.key
Ports = 6697
[Server]
Name = services.test
MyPassword = link
PeerPassword = link
ServiceMask = *Serv
"""

INSPIRCD = """
<server name="irc.test" description="Test" network="Test">
<admin name="Test" nick="test" email="test@example.org">
<options casemapping="ascii">
<pid file="{folder}/inspircd.pid">
<bind address="127.0.0.1" port="6669" type="clients">
<bind address="127.0.0.1" port="6699" type="clients" sslprofile="tls">
<bind address="127.0.0.1" port="7000" type="servers">
<sslprofile name="tls" provider="gnutls" certfile="{folder}/server.pem" keyfile="{folder}/server.key" dhfile="">
<connect allow="*" localmax="99" globalmax="99" resolvehostnames="no" commandrate="100000" threshold="1000">
<link name="services.test" ipaddr="127.0.0.1" port="7000" allowmask="127.0.0.1" sendpass="link" recvpass="link">
<uline server="services.test">
<sasl target="services.test">
"""
MODULES = "botmode cap hidechans ircv3 ircv3_accounttag ircv3_batch ircv3_ctctags sasl services_account spanningtree"

ANOPE = """
uplink {{ host = "127.0.0.1"; port = {port}; password = "link"; }}
serverinfo {{ name = "services.test"; description = "Services"; pid = "{folder}/anope.pid"; motd = "motd"; }}
networkinfo {{ networkname = "Test"; nicklen = 9; userlen = 10; hostlen = 64; chanlen = 32; }}
options {{ user = "irc"; group = "irc"; casemap = "ascii"; seed = 1; readtimeout = 5s; warningtimeout = 4h;
           updatetimeout = 5m; expiretimeout = 30m; timeoutcheck = 3s; retrywait = 1s; }}
service {{ nick = "NickServ"; user = "services"; host = "services.test"; gecos = "Accounts"; }}
module {{ name = "{protocol}"; }}
module {{ name = "enc_sha256"; }}
module {{ name = "m_sasl"; }}
module {{ name = "nickserv"; client = "NickServ"; defaults = "ns_secure"; }}
module {{ name = "ns_register"; registration = "none"; }}
module {{ name = "ns_identify"; }}
command {{ service = "NickServ"; name = "REGISTER"; command = "nickserv/register"; }}
command {{ service = "NickServ"; name = "IDENTIFY"; command = "nickserv/identify"; }}
"""


@contextmanager
def ngircd(folder: Path, port: int, more: str = "") -> Iterator[None]:
    (folder / "ngircd.conf").write_text((NGIRCD + more).format(folder=folder, port=port))
    with listening(["ngircd", "--nodaemon", "--config", str(folder / "ngircd.conf")], port, {}):
        yield


@contextmanager
def anope(folder: Path, protocol: str, port: int) -> Iterator[None]:
    (folder / "services.conf").write_text(ANOPE.format(folder=folder, protocol=protocol, port=port))
    folders = [f"--{name}dir={folder}" for name in ("conf", "db", "log")]
    command = ["anope", "--nofork", "--modulesdir=/usr/lib/anope", *folders]
    with subprocess.Popen(command, user="irc", group="irc", cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def everyone_is_a_guest(folder: Path) -> None:
    """With the server's own limits, and our own pace."""
    world = IrcWorld(6667, 6667, "tls = false", has_services=False)
    bot = Bot(os.path.realpath(sys.argv[1]), world, folder)
    try:
        bot.start()
        bot.ping("channel", Chat.GROUP)
        bot.ping("private")
        require("exec" not in bot.model.requests[-1].tools, "a nick has a shell")
        has(who_am_i(world.anna), "~anna on irc, a guest")
        world.say(Chat.STRANGER, "hello")
        bot.expect(Chat.STRANGER, "Pairing code")
        require(not bot.showing(Chat.OWNER, "Someone new"), "an owner's notice went to a mere nick")
        answers = ["host=127.0.0.1", "tls=false", "nick=pea", "allow_from=anna"]
        other = folder / "other.toml"
        other.write_text((folder / "peaclaw.toml").read_text().partition("[irc]")[0])
        setup = [bot.binary, "--config", str(other), "setup", "--yes", "--channel", "irc"]
        said = subprocess.check_output([*setup, *(f"--set={it}" for it in answers)], env=environment(folder), text=True)
        has(said, "as pea1")
        bot.ping("undisturbed")
    finally:
        bot.kill()


with scratch() as servers, scratch() as home:
    with ngircd(servers, 6667):
        everyone_is_a_guest(home)
        ok("ngircd without services: a listed nick is a guest, and setup disturbs nothing")

    serve_tls(servers)
    for path in (servers, *servers.iterdir()):
        shutil.chown(path, "irc", "irc")
    IrcWorld.authority = servers / "ca.pem"

    print("ngircd with Anope and TLS", flush=True)
    with ngircd(servers, 6668, LINKED), anope(servers, "ngircd", 6668):
        conform(IrcWorld(6668, 6697, "pace = '0s'"), *CASES, an_account_in_no_channel, a_nick_in_use_and_pacing)

    print("InspIRCd with Anope, TLS, SASL and account tags", flush=True)
    modules = "".join(f'<module name="{name}">\n' for name in [*MODULES.split(), "ssl_gnutls"])
    (servers / "inspircd.conf").write_text(INSPIRCD.format(folder=servers) + modules)
    inspircd = ["inspircd", "--nofork", "--runasroot", "--nolog", "--config", str(servers / "inspircd.conf")]
    with listening(inspircd, 7000, {}), anope(servers, "inspircd3", 7000):
        Person(6669, "botacct").log_in(f"REGISTER {PASSWORD} bot@example.org")
        world = IrcWorld(6669, 6699, f"pace = '0s'\naccount = 'botacct'\npassword = '{PASSWORD}'")
        conform(world, *CASES, a_nick_in_use_and_pacing)
