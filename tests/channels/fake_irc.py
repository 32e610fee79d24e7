"""A strict IRC server with services. It begins as an old one, with WHOIS alone, and can become one of IRCv3."""

import base64
import socket
import socketserver
import threading
from contextlib import suppress

from irc_world import CASES, PASSWORD, IrcWorld, a_nick_in_use_and_pacing, an_account_in_no_channel, parse, who_am_i
from suite import Bot, conform
from world import World

from rig import require

# The longest that servers have.
HOST = "h" * 63
# Its proof is exactly one full chunk.
BOT_PASSWORD = "p" * 295
SERVER_PASSWORD = "let me in"


class Client(socketserver.StreamRequestHandler):
    server: "Server"
    disable_nagle_algorithm = True
    nick = user = account = password = proof = ""
    is_welcome = is_negotiating = False

    def handle(self) -> None:
        self.capabilities: list[str] = []
        self.channels: set[str] = set()
        with suppress(OSError):
            for raw in self.rfile:
                with self.server.lock:
                    self.take(raw)
        with self.server.lock:
            self.on_quit()

    def take(self, raw: bytes) -> None:
        command, *params = parse(raw.decode(errors="surrogateescape").removesuffix("\r\n"))[1]
        action = getattr(self, f"on_{command.lower()}", None)
        is_clean = len(raw) <= 512 and raw.endswith(b"\r\n") and not set(raw[:-2]) & set(b"\r\0")
        is_early = not self.is_welcome and command not in ("CAP", "PASS", "NICK", "USER", "AUTHENTICATE", "PONG")
        if not action or not is_clean or is_early or self.user == "peaclaw" and command in ("QUIT", "PART", "NOTICE"):
            self.server.refused.append(repr(raw))
        else:
            action(*params)
        if self.nick and self.user and not self.is_negotiating and not self.is_welcome:
            self.welcome()

    def welcome(self) -> None:
        if self.user == "peaclaw" and self.password != SERVER_PASSWORD:
            return self.reply("464 :Password incorrect")
        self.is_welcome = True
        for line in ("001 :Welcome", "005 CASEMAPPING=rfc1459 :are supported", "422 :No MOTD"):
            self.reply(line)
        self.write("PING :are you there")

    def write(self, line: str, tags: str = "") -> None:
        with suppress(OSError):
            self.wfile.write(tags.encode() + line.encode(errors="surrogateescape")[:510] + b"\r\n")

    def reply(self, line: str) -> None:
        code, _, rest = line.partition(" ")
        self.write(f":irc.test {code} {self.nick or '*'} {rest}")

    def tell(self, others: list["Client"], line: str) -> None:
        for other in others:
            tags = f"@account={self.account} " if self.account and "account-tag" in other.capabilities else ""
            other.write(f":{self.nick}!~{self.user}@{HOST} {line}", tags)

    def members(self, *channels: str) -> list["Client"]:
        return [it for it in self.server.clients.values() if it.channels & {name.lower() for name in channels}]

    def on_cap(self, verb: str, names: str = "") -> None:
        self.is_negotiating = verb != "END"
        if verb == "LS":
            self.reply(f"CAP LS * :multi-prefix{' sasl=PLAIN' if self.server.is_modern else ''}")
            self.reply(f"CAP LS :{'account-tag' if self.server.is_modern else 'away-notify'}")
        elif verb == "REQ":
            self.capabilities = names.split()
            self.reply(f"CAP ACK :{names}")

    def on_authenticate(self, chunk: str) -> None:
        if chunk == "PLAIN" and "sasl" in self.capabilities:
            return self.write("AUTHENTICATE +")
        self.proof += "" if chunk == "+" else chunk
        if len(chunk) != 400:
            is_right = base64.b64decode(self.proof) == f"\0pea\0{BOT_PASSWORD}".encode()
            self.account = "pea" if is_right else ""
            self.reply("903 :SASL succeeded" if is_right else "904 :SASL failed")

    def on_pass(self, password: str) -> None:
        self.password = password

    def on_user(self, user: str, _mode: str, _unused: str, _name: str) -> None:
        self.user = user

    def on_nick(self, nick: str) -> None:
        if nick.lower() in self.server.clients:
            return self.reply(f"433 {nick} :Nickname is in use")
        if self.server.clients.pop(self.nick.lower(), None):
            self.tell([self, *self.members(*self.channels)], f"NICK :{nick}")
        self.nick, self.server.clients[nick.lower()] = nick, self

    def on_ping(self, token: str) -> None:
        self.write(f":irc.test PONG irc.test :{token}")

    def on_pong(self, token: str) -> None:
        self.server.pongs.append((self.nick, token))

    def on_join(self, names: str, keys: str = "") -> None:
        for name, key in zip(names.lower().split(","), keys.split(",") + [""] * 9, strict=False):
            if self.server.keys.get(name, key) != key:
                self.reply(f"475 {name} :Cannot join channel (+k)")
            else:
                self.channels.add(name)
                self.tell(self.members(name), f"JOIN :{name.title()}")

    def on_part(self, names: str) -> None:
        for name in names.split(","):
            self.tell(self.members(name), f"PART {name}")
            self.channels.discard(name)

    def on_kick(self, name: str, nick: str, why: str) -> None:
        self.tell(self.members(name), f"KICK {name} {nick} :{why}")
        self.server.clients[nick].channels.discard(name)

    def on_invite(self, nick: str, name: str) -> None:
        self.tell([self.server.clients[nick]], f"INVITE {nick} {name}")

    def on_mode(self, name: str, _mode: str, key: str) -> None:
        self.server.keys[name] = key

    def on_names(self, name: str) -> None:
        self.reply(f"353 = {name} :{' '.join(it.nick for it in self.members(name))}")

    def on_whois(self, nick: str) -> None:
        if nick == "NickServ":
            self.reply("311 NickServ services services.test * :Services")
        elif other := self.server.clients.get(nick.lower()):
            self.reply(f"311 {other.nick} ~{other.user} {HOST} * :Someone")
            self.reply(f"319 {other.nick} :{' '.join(f'@{name}' for name in other.channels)}")
            if other.account:
                self.reply(f"330 {other.nick} {other.account} :is logged in as")
        else:
            self.reply(f"401 {nick} :No such nick")
        self.reply(f"318 {nick} :End of WHOIS")

    def on_privmsg(self, target: str, text: str, command: str = "PRIVMSG") -> None:
        if target == "NickServ" and PASSWORD in text:
            self.account = self.nick if text.startswith("REGISTER") else text.split()[1]
        elif target.lower() in self.channels:
            self.tell([it for it in self.members(target) if it is not self], f"{command} {target.title()} :{text}")
        elif other := self.server.clients.get(target.lower()):
            self.tell([other], f"{command} {other.nick} :{text}")
        elif target.startswith("#"):
            self.server.refused.append(f"{self.nick} wrote to {target}")
        else:
            self.reply(f"401 {target} :No such nick")

    def on_notice(self, target: str, text: str) -> None:
        self.on_privmsg(target, text, "NOTICE")

    def on_quit(self) -> None:
        if self.server.clients.get(self.nick.lower()) is self:
            del self.server.clients[self.nick.lower()]
            self.tell(self.members(*self.channels), "QUIT :Gone")
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    is_modern = False

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Client)
        self.lock = threading.Lock()
        self.clients: dict[str, Client] = {}
        self.keys: dict[str, str] = {}
        self.pongs: list[tuple[str, str]] = []
        self.refused: list[str] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()


class FakeWorld(IrcWorld):
    def __init__(self) -> None:
        self.server = Server()
        port = self.server.server_address[1]
        super().__init__(port, port, f"tls = false\npace = '0s'\nserver_password = '{SERVER_PASSWORD}'")

    def complaints(self) -> list[str]:
        return super().complaints() + self.server.refused


def sasl_and_account_tags(bot: Bot, world: World) -> None:
    assert isinstance(world, FakeWorld)
    require(("pea", "are you there") in world.server.pongs, "a PING was not answered")
    bot.settle()
    keys = world.keys
    for is_modern, remedy in ((False, "offers no SASL"), (True, "check irc.account and irc.password")):
        world.server.is_modern, world.keys = is_modern, f"{keys}\npassword = 'a-wrong-one'"
        bot.fails_to_listen(remedy)
    bot.kill()
    world.keys = f"{keys}\npassword = '{BOT_PASSWORD}'"
    bot.start()
    require(world.server.clients["pea"].account == "pea", "it did not log in")
    world.anna.ask("PART #home,#keyed")
    require("an owner" in who_am_i(world.anna), "the tag was not believed")
    world.anna.ask("JOIN #home,#keyed x,sesame")
    bot.settle()
    world.anna.rename("elsewhere")
    require("anna on irc, an owner" in who_am_i(world.anna), "the account was not known under another nick")


if __name__ == "__main__":
    conform(FakeWorld(), *CASES, an_account_in_no_channel, sasl_and_account_tags, a_nick_in_use_and_pacing)
