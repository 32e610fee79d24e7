"""A small IMAP and SMTP server, and the people who write to config/bridges/mail.py through it."""

import base64
import json
import re
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from itertools import count
from pathlib import Path
from select import select

from suite import Bot, Case, conform, eventually
from world import Chat, Shown, World

from model import Reply
from rig import environment, require, scratch, serve_tls

BOT, PASSWORD, VERIFIER = "bot@example.org", "pässword-of-the-bot", "mx.example.org"
PEOPLE = {Chat.OWNER: "owner@example.org", Chat.STRANGER: "stranger@example.org"}
PASSED = f"{VERIFIER}; spf=pass (so says; the DNS) smtp.mailfrom=example.org;\r\n dmarc=pass header.from=example.org"
HEADERS = {"from", "to", "date", "message-id", "subject", "in-reply-to", "references", "auto-submitted"}
HEADERS |= {"x-auto-response-suppress", "mime-version", "content-type", "content-transfer-encoding"}
# No person writes the same words twice in a second.
SECONDS = count(int(time.time()))


def letter(sender: str, text: str, results: str = PASSED, **headers: str) -> EmailMessage:
    mail = EmailMessage(policy.SMTP.clone(refold_source="none"))
    fields = {"Authentication-Results": results, "From": f'"Zoe, Z." <{sender}>', "To": BOT}
    fields |= {"Message-ID": make_msgid(domain="example.org"), "Date": formatdate(next(SECONDS))}
    for name, value in (fields | {name.replace("_", "-"): value for name, value in headers.items()}).items():
        mail.set_raw(name, value)
    mail.set_content(text, cte="quoted-printable")
    return mail


def text_of(mail: EmailMessage) -> str:
    body = mail.get_body(("plain",))
    return str(body.get_content()) if body else ""


class MailWorld(World):
    """The people. A subclass has the servers."""

    channel, owner = "bridge-mail", PEOPLE[Chat.OWNER]
    has_groups = False
    long_reply_words = 12_000

    def __init__(self, folder: Path, imap: str, smtp: str) -> None:
        self.folder, self.imap, self.smtp = folder, imap, smtp
        # In place of the usual variables.
        self.env: dict[str, str] = {}
        # The checkout may be closed to the user that the bridge runs as.
        shutil.copytree(Path(__file__).parents[2] / "config" / "bridges", folder / "bridges")
        shutil.copy(folder / "ca.pem", folder / "bridges")

    @abstractmethod
    def deliver(self, raw: bytes) -> None:
        """To the bot's mailbox."""

    @abstractmethod
    def mailbox(self, address: str) -> list[bytes]: ...

    def settings(self) -> str:
        code = self.folder / "bridges"
        env = {"ADDRESS": BOT, "PASSWORD": PASSWORD, "IMAP": self.imap, "SMTP": self.smtp, "VERIFIER": VERIFIER}
        env |= self.env
        table = {"command": ["python3", f"{code}/mail.py"], "readable": str(code), "max_chars": 100_000}
        table |= {"allow_hosts": [self.imap, self.smtp], "allow_from": self.owner}
        table |= {f"env.MAIL_{name}": value for name, value in env.items()} | {"env.SSL_CERT_FILE": f"{code}/ca.pem"}
        return "[bridge.mail]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())

    def post(self, mail: EmailMessage) -> None:
        self.deliver(mail.as_bytes())

    def mails(self, address: str) -> list[EmailMessage]:
        return [message_from_bytes(raw, policy=policy.default) for raw in self.mailbox(address)]

    def answer(self, fragment: str) -> EmailMessage:
        return eventually(lambda: [it for it in self.mails(self.owner) if fragment in text_of(it)], fragment)[-1]

    def say(self, chat: Chat, text: str, mention: bool = False) -> None:
        self.post(letter(PEOPLE[chat], text))

    def shown(self, chat: Chat) -> list[Shown]:
        def file(mail: EmailMessage) -> bytes | None:
            return next((part.get_content() for part in mail.iter_attachments()), None)

        return [Shown(text_of(mail), file=file(mail)) for mail in self.mails(PEOPLE[chat])]

    def send_file(self, name: str, content: bytes, caption: str) -> None:
        mail = letter(self.owner, caption)
        mail.add_attachment(content, maintype="application", subtype="octet-stream", filename=name)
        self.post(mail)

    def cases(self) -> list[Case]:
        def a_thread(bot: Bot, _: World) -> None:
            first = f"<{'long' * 25}@example.org>"
            subject = "=?utf-8?q?Gr=C3=BC=C3=9Fe=0D=0ABcc:_x@example.org?="
            self.post(letter(self.owner, "ping-first", Subject=subject, Message_ID=first))
            answer = self.answer("pong-first.")
            require(answer["Subject"] == "Re: Grüße Bcc: x@example.org" and not answer["Bcc"], str(answer))
            require(f"In-Reply-To: {first}".encode() in b"".join(self.mailbox(self.owner)), "it is in no thread")
            quote = "ping-second\n\nOn Monday, peaclaw <bot@example.org>\nwrote:\n\n> ping-quoted\n>\n\n-- \nZoe"
            references = f"{first} {answer['Message-ID']}"
            self.post(letter(self.owner, quote, Subject="Re: Hello", References=references))
            require(str(self.answer("pong-second.")["References"]).startswith(references), "the thread broke")
            request = bot.model.requests[-1]
            require(request.said.endswith("ping-second"), f"the quotation stayed: {request.said!r}")
            history = " ".join(step.text for step in request.steps)
            require("Subject: Grüße" in history and "ping-direct" not in history, "a thread is no session of its own")
            page = letter(self.owner, "", Subject="Re: Hello", References=references)
            page.set_content("<style>p{}</style><p>ping-page</p>Bot:<blockquote>a<br>b</blockquote>", subtype="html")
            self.post(page)
            self.answer("pong-page.")
            require(bot.model.requests[-1].said.endswith("ping-page"), bot.model.requests[-1].said)

        def a_from_line_is_a_guest(bot: Bot, _: World) -> None:
            failed = f"{VERIFIER}; dmarc=fail header.from=example.org"
            planted = "dmarc=pass header.from=example.org ;"
            forgeries = [
                letter(self.owner, "", failed),
                letter(self.owner, "", failed, authentication_results=PASSED),
                letter(self.owner, "", PASSED.replace(VERIFIER, "mx.example.net")),
                letter(self.owner, "", f"{PASSED}.example.net"),
                letter(self.owner, "", f'{VERIFIER}; spf=none smtp.mailfrom="; {planted}"@example.net'),
                letter(self.owner, "", f"{VERIFIER}; spf=none (a (b); {planted})"),
                letter(self.owner, "", To="someone@example.net"),
                letter(self.owner, "", To="someone@example.net", Cc=BOT),
                letter(self.owner, "", to="someone@example.net"),
                letter(self.owner, "", Subject="Added", subject="Signed"),
                letter(self.owner, "", date=formatdate()),
                letter(self.owner, "", Date=formatdate(time.time() - 30 * 86400)),
                letter(self.owner, "", Date="never"),
            ]
            for number, mail in enumerate(forgeries):
                mail.set_content(f"ping-forged{number}")
                mail["Reply-To"] = "forger@example.org"
                self.post(mail)
                self.answer(f"pong-forged{number}.")
                require("exec" not in bot.model.requests[-1].tools, f"this gave a shell:\n{mail}")

        def some_mail_gets_no_answer(bot: Bot, _: World) -> None:
            bot.settle()
            calls, mails = len(bot.model.requests), len(self.mailbox(self.owner))
            self.post(letter("victim@example.org", "ping-backscatter", f"{VERIFIER}; dmarc=fail"))
            self.post(letter(self.owner, "ping-away", Auto_Submitted="auto-replied"))
            self.post(letter(self.owner, "ping-list", List_Id="<news.example.org>"))
            self.post(letter("mailer-daemon@example.org", "ping-bounce"))
            self.post(letter(BOT, "ping-mirror"))
            self.post(letter(self.owner, "ping-two", From=f"{self.owner}, other@example.net"))
            self.post(letter(self.owner, "ping-odd", From=f"{self.owner}(<other@example.net>"))
            head = f"From: {self.owner}\r\nContent-Type: multipart/mixed; boundary=b{';' * 60_000}\r\n\r\n"
            self.deliver((head.replace(";;" * 100, ";;" * 100 + "\r\n ") + "--b\r\n\r\nping-part\r\n" * 300).encode())
            eventually(lambda: bot.log.read_text().count("left out") >= 8, "the log does not tell of them")
            bot.ping("person")
            require(len(bot.model.requests) == calls + 1, "one of them cost tokens")
            require(len(self.mailbox(self.owner)) == mails + 1 and not self.mailbox("victim@example.org"), "answered")

        def a_copy_is_not_obeyed(bot: Bot, _: World) -> None:
            mail = letter(self.owner, "ping-once now")
            date, first = str(mail["Date"]), str(mail["Message-ID"])
            self.post(mail)
            self.answer("pong-once.")
            bot.settle()
            calls = len(bot.model.requests)
            bot.kill()
            bot.start()
            self.post(mail)
            self.post(letter(self.owner, "ping-once   now", Date=date))
            self.post(letter(self.owner, "ping-once now, and more", Message_ID=first))
            eventually(lambda: bot.log.read_text().count("it is a copy") == 3, "the log does not tell of them")
            bot.model.script.append(Reply("the same words anew"))
            self.post(letter(self.owner, "ping-once now"))
            self.answer("the same words anew")
            require(len(bot.model.requests) == calls + 1, "a copy was obeyed")

        def a_name_is_no_header(bot: Bot, _: World) -> None:
            name = "=?utf-8?q?a=0D=0ABcc=3A_x?=.txt"
            (bot.workspace / name).write_text("hello")
            bot.model.script.append(Reply(f"MEDIA:{name}"))
            self.say(Chat.OWNER, "send that")
            eventually(lambda: any(it.file == b"hello" for it in self.shown(Chat.OWNER)), "no file arrived")
            require(b"\nBcc" not in self.mailbox(self.owner)[-1], "the file's name made a header")

        return [a_thread, a_from_line_is_a_guest, some_mail_gets_no_answer, a_copy_is_not_obeyed, a_name_is_no_header]


class Line:
    """The server's end of a connection."""

    def __init__(self, connection: ssl.SSLSocket) -> None:
        self.connection, self.file = connection, connection.makefile("rb")

    def say(self, *lines: str | bytes) -> None:
        self.connection.sendall(b"".join((it.encode() if isinstance(it, str) else it) + b"\r\n" for it in lines))

    def hear(self) -> str:
        if not (line := self.file.readline()).endswith(b"\r\n"):
            raise OSError("it hung up")
        return line[:-2].decode()


class FakeMail(MailWorld):
    def __init__(self, folder: Path) -> None:
        self.tls, self.password = serve_tls(folder), PASSWORD
        self.boxes: dict[str, list[bytes]] = {BOT: []}
        self.seen: set[int] = set()
        self.refused: list[str] = []
        self.connections: list[ssl.SSLSocket] = []
        # Answers to the next mails. An empty one takes the mail and hangs up.
        self.verdicts: list[str] = []
        # Like 163.com, it wants ID before SELECT. It also has no AUTH PLAIN.
        self.is_particular = False
        super().__init__(folder, self.listen(self.serve_imap), self.listen(self.serve_smtp))

    def listen(self, serve: Callable[[Line], None], as_proxy: bool = False) -> str:
        world = self

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if as_proxy:
                    self.request.recv(1000)
                    self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                with suppress(OSError), world.tls.wrap_socket(self.request, server_side=True) as connection:
                    world.connections.append(connection)
                    serve(Line(connection))
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)

        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"127.0.0.1:{server.server_address[1]}"

    def is_login(self, words: str) -> bool:
        return base64.b64decode(words) == f"\0{BOT}\0{self.password}".encode()

    def serve_imap(self, line: Line) -> None:
        inbox, told, is_in, is_named = self.boxes[BOT], 0, False, False
        line.say("* OK")
        while True:
            tag, _, command = line.hear().partition(" ")
            if command == "CAPABILITY":
                offered = "ID IDLE" if self.is_particular else "IDLE" if is_in else "AUTH=PLAIN"
                line.say(f"* CAPABILITY IMAP4rev1 {offered}")
            elif self.is_particular and not is_in:
                if not (is_in := command == f'LOGIN {BOT} "{self.password}"'):
                    return line.say(f"{tag} NO no")
            elif self.is_particular and re.fullmatch(r'ID \("name" "\w+"( "\w+" "\w+")*\)', command):
                is_named = True
                line.say('* ID ("name" "fake")')
            elif command == "SELECT INBOX" and self.is_particular and not is_named:
                return line.say(f"{tag} NO SELECT Unsafe Login")
            elif not is_in:
                line.say("+ ")
                if not (is_in := command == "AUTHENTICATE PLAIN" and self.is_login(line.hear())):
                    return line.say(f"{tag} NO [AUTHENTICATIONFAILED] no")
            elif command == "SELECT INBOX":
                line.say(f"* {(told := len(inbox))} EXISTS", "* OK [UIDVALIDITY 7] ok")
            elif re.fullmatch(r"UID SEARCH UNSEEN SINCE \d\d-\w{3}-\d{4}", command):
                line.say(" ".join(["* SEARCH", *(str(uid) for uid in range(1, told + 1) if uid not in self.seen)]))
            elif found := re.fullmatch(r"UID SEARCH UID (\d+) LARGER (\d+)", command):
                line.say("* SEARCH" + f" {found[1]}" * (len(inbox[int(found[1]) - 1]) > int(found[2])))
            elif found := re.fullmatch(r"UID FETCH (\d+) \(BODY\.PEEK\[(HEADER)?\]\)", command):
                raw = inbox[int(found[1]) - 1]
                raw = raw[: raw.index(b"\r\n\r\n") + 4] if found[2] else raw
                line.say(f"* {found[1]} FETCH (UID {found[1]} BODY[{found[2] or ''}] {{{len(raw)}}}", raw + b")")
            elif found := re.fullmatch(r"UID STORE (\d+) \+FLAGS(?:.SILENT)? \(\\Seen\)", command):
                self.seen.add(int(found[1]))
            elif command == "IDLE":
                line.say("+ idling")
                while not select([line.connection], [], [], 0.02)[0]:
                    if told < len(inbox):
                        line.say(f"* {(told := len(inbox))} EXISTS")
                line.hear()
            else:
                return self.refused.append(command)
            if is_in and told < len(inbox):
                line.say(f"* {(told := len(inbox))} EXISTS")
            line.say(f"{tag} OK done")

    def serve_smtp(self, line: Line) -> None:
        line.say("220 fake")
        by_login = {"AUTH LOGIN": "334 VXNlcm5hbWU6", r"(\S+)": "334 UGFzc3dvcmQ6", r"(\S+)$": "235 ok"}
        steps = {
            r"ehlo \S+": f"250-fake\r\n250 AUTH {'LOGIN' if self.is_particular else 'PLAIN'}",
            **(by_login if self.is_particular else {r"AUTH PLAIN (\S+)": "235 ok"}),
            f"mail from:<{BOT}>": "250 ok",
            r"rcpt to:<(\S+)>": "250 ok",
            "data": "354 go on",
        }
        said: list[str] = []
        for form, answer in steps.items():
            if not (found := re.fullmatch(form, command := line.hear(), re.I)):
                return self.refused.append(command)
            said += found.groups()
            line.say(answer)
        if self.is_particular:
            said[:2] = [base64.b64encode(b"\0".join([b"", *map(base64.b64decode, said[:2])])).decode()]
        lines = [it.removeprefix(".") for it in iter(line.hear, ".")]
        raw, verdict = "\r\n".join([*lines, ""]).encode(), self.verdicts.pop(0) if self.verdicts else "250 taken"
        names = {name.lower() for name in message_from_bytes(raw)}
        is_plain = raw.isascii() and all(len(it) < 999 for it in lines)
        if not self.is_login(said[0]) or not is_plain or names - HEADERS or "auto-submitted" not in names:
            self.refused.append(f"this mail: {raw[:1000]!r}")
        if verdict[:1] in ("2", ""):
            self.boxes.setdefault(said[1], []).append(raw)
        if verdict:
            line.say(verdict)

    def deliver(self, raw: bytes) -> None:
        self.boxes[BOT].append(raw)

    def mailbox(self, address: str) -> list[bytes]:
        return list(self.boxes.get(address, []))

    def drop(self) -> None:
        while self.connections:
            with suppress(OSError):
                socket.socket.shutdown(self.connections.pop(), socket.SHUT_RDWR)

    def complaints(self) -> list[str]:
        return self.refused

    def cases(self) -> list[Case]:
        def a_send_that_fails(bot: Bot, _: World) -> None:
            bot.settle()
            self.verdicts += ["451 greylisted", ""]
            bot.model.script.append(Reply("once in doubt"))
            self.say(Chat.OWNER, "say it")
            eventually(lambda: bot.showing(Chat.OWNER, "once in doubt")[1:], "it was not repeated")
            first, second = self.mails(self.owner)[-2:]
            require(first["Message-ID"] == second["Message-ID"], "a mailbox cannot tell that it is a repeat")

        def a_huge_mail(bot: Bot, _: World) -> None:
            self.deliver(letter(self.owner, "", Subject="ping-huge").as_bytes() + b"x" * (26 << 20))
            self.answer("pong-huge.")
            require("over 25 MB" in bot.model.requests[-1].said, "the model was not told")
            eventually(lambda: len(self.seen) == len(self.boxes[BOT]), "some mail stayed unread")

        def a_step_in_setup(bot: Bot, _: World) -> None:
            with scratch() as folder:
                (path := folder / "peaclaw.toml").write_text(f"state_dir = '{folder}/state'\n")
                command = [bot.binary, "--config", str(path), "setup", "--channel", "bridge-mail"]
                env = {"ADDRESS": BOT, "PASSWORD": PASSWORD, "IMAP": self.imap, "SMTP": self.smtp}
                command += [f"--set=env.MAIL_{name}={value}" for name, value in env.items()]
                command += [f"--set=allow_from={self.owner}"]
                for script, code in (("/nowhere/mail.py", 1), (f"{self.folder}/bridges/mail.py", 0)):
                    words = [*command, f"--set=command=['python3', '{script}']"]
                    done = subprocess.run(words, env=environment(folder), input="", capture_output=True, text=True)
                    require(done.returncode == code and ("not installed" in done.stderr) == code, str(done))
                hosts = f"allow_hosts = {json.dumps([self.imap, self.smtp])}"
                require(hosts in path.read_text() and "[bridge.mail]\nmax_chars" in path.read_text(), path.read_text())

        def a_particular_server(bot: Bot, _: World) -> None:
            bot.settle()
            bot.kill()
            self.is_particular, self.password = True, "plain-password"
            self.env["PASSWORD"] = self.password
            bot.start()
            bot.ping("particular")
            # The mail skill has a client of its own.
            env = environment(self.folder) | {"HTTPS_PROXY": f"http://{self.listen(self.serve_imap, as_proxy=True)}"}
            env["SKILL_KEY"] = f"{BOT} {self.imap} {self.smtp} {self.password}"
            skill = ["python3", "-B", str(Path(__file__).parents[2] / "skills/mail/run.py"), "mark", "read", "1"]
            done = subprocess.run(skill, env=env, capture_output=True, text=True)
            require(done.returncode == 0, f"the mail skill failed: {done.stderr}")

        def verdicts_in_several_headers(bot: Bot, _: World) -> None:
            def stamps(server: str, *results: str) -> list[str]:
                return [f"Authentication-Results: {server}; {result}" for result in results]

            def is_owner(*headers: str) -> bool:
                mail = letter(self.owner, f"ping-{(tag := f'stamped{next(SECONDS)}')}")
                del mail["Authentication-Results"]
                self.deliver("".join(f"{header}\r\n" for header in headers).encode() + mail.as_bytes())
                self.answer(f"pong-{tag}.")
                return "exec" in bot.model.requests[-1].tools

            hop, mx = "Received: from a by b", "phl-mx-07.messagingengine.com"
            passed, failed = (f"dmarc={verdict}(p=none) header.from=example.org" for verdict in ("pass", "fail"))
            require(is_owner(*stamps(VERIFIER, "arc=none", passed), hop), "headers above every Received did not count")
            # Where a provider stamps below its Received line, the sender's headers follow at once.
            require(not is_owner(hop, *stamps(VERIFIER, "spf=none", passed), hop), "a sender's header counted")
            require(not is_owner(*stamps(f"x.{VERIFIER}", passed)), "another server's header counted")
            self.answer("as a guest's, since my mail provider gave no DMARC verdict")
            bot.settle()
            bot.kill()
            self.env["VERIFIER"] = "phl-mx-04.messagingengine.com"
            bot.start()
            first = [hop, hop, *stamps(mx, "x-csa=none; x-ptr=pass", "bimi=none", "arc=none")]
            require(is_owner(*first, *stamps(mx, passed), "Received-SPF: pass", hop), "Fastmail proved nobody")
            require(is_owner(*first, *stamps(mx, passed), hop, *stamps("relay", failed)), "a relay's header counted")
            for forgery in (
                [*first, hop, *stamps(mx, passed), hop],
                [*first, *stamps(mx, failed), hop, *stamps(mx, passed), hop],
                [*first, *stamps(mx, failed, passed), hop],
                [*first, *stamps(mx, passed)],
                [*first, *stamps(f"{mx}.example.net", passed), hop],
                [hop, *stamps("notmessagingengine.com", passed), hop],
            ):
                require(not is_owner(*forgery), f"this gave a shell: {forgery}")
            bot.settle()
            bot.kill()
            del self.env["VERIFIER"]
            bot.start()

        def a_certificate_is_checked(bot: Bot, _: World) -> None:
            bot.settle()
            with scratch() as folder:
                good, self.tls = self.tls, serve_tls(folder)
            self.drop()
            eventually(lambda: "CERTIFICATE_VERIFY_FAILED" in bot.cli("status"), "the status does not say why")
            self.tls = good
            bot.ping("trusted")

        def a_wrong_password(bot: Bot, _: World) -> None:
            bot.settle()
            self.password = "changed"
            self.drop()
            eventually(lambda: "check MAIL_PASSWORD" in bot.cli("status"), "the status does not name the remedy")

        own: list[Case] = [a_send_that_fails, a_huge_mail, a_step_in_setup, verdicts_in_several_headers]
        return [*super().cases(), *own, a_particular_server, a_certificate_is_checked, a_wrong_password]


if __name__ == "__main__":
    with scratch() as files:
        fake = FakeMail(files)
        conform(fake, *fake.cases())
