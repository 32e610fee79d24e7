"""A bridge to e-mail, over IMAP and SMTP. docs/channels/mail.md has its settings, and bridge.md the protocol."""

import imaplib
import json
import os
import queue
import smtplib
import socket
import ssl
import sys
import threading
import time
import traceback
from base64 import b64encode
from collections import deque
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import letters
from letters import File, Letter, Thread, Unwanted

Json = dict[str, Any]

PATIENCE = 45
# Routers forget a quiet connection, and a dead one is noticed only by using it.
IDLE_SECONDS = 240
POLL_SECONDS = 60
# Servers lock an account that keeps giving a wrong password.
LOGIN_PAUSE = 300
STARTTLS_PORTS = (25, 143, 587)
LARGEST_MAIL = 25 << 20
FILES_BYTES = 200 << 20
THREADS_BYTES = 200 << 10
# Ends a loop with an answering machine that does not say what it is.
MOST_IN_AN_HOUR = 40
MOST_MARKS = 4000
DAY = 86400
TOO_LARGE = "[This mail is over 25 MB, so its text and files were left out. Tell its sender.]"

FILES, THREADS, SINCE, OBEYED = Path("files"), Path("threads"), Path("since"), Path("obeyed")
OUTPUT = threading.Lock()


def say(kind: str, **fields: Any) -> None:
    with OUTPUT:
        print(json.dumps({"type": kind, **fields}), flush=True)


def log(text: str) -> None:
    print(text, file=sys.stderr)


def setting(name: str) -> str:
    return os.environ.get(name) or sys.exit(f"{name} is missing from the env of the bridge's table")


def server(name: str, usual_port: int) -> tuple[str, int]:
    parts = urlsplit(f"//{setting(name)}")
    return parts.hostname or "", parts.port or usual_port


ADDRESS, VERIFIER = setting("MAIL_ADDRESS").lower(), os.environ.get("MAIL_VERIFIER", "")
USER, PASSWORD = os.environ.get("MAIL_USER", ADDRESS), setting("MAIL_PASSWORD")
LOGIN = f"\0{USER}\0{PASSWORD}".encode()
IMAP, SMTP = server("MAIL_IMAP", 993), server("MAIL_SMTP", 465)
TLS = ssl.create_default_context()


def dial(host: str, port: int) -> socket.socket:
    """Through the sandbox's proxy. On a port for STARTTLS the caller adds TLS."""
    if not (address := os.environ.get("https_proxy")):
        raise OSError("the sandbox has no network on this host; see shared_network in docs/sandbox.md")
    proxy = urlsplit(address)
    plain = socket.create_connection((proxy.hostname, proxy.port or 80), PATIENCE)
    plain.sendall(f"CONNECT {f'[{host}]' if ':' in host else host}:{port} HTTP/1.1\r\n\r\n".encode())
    # Byte by byte, since the server's greeting may follow at once.
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := plain.recv(1)):
        head += byte
    if not head.startswith(b"HTTP/1.1 200"):
        plain.close()
        raise OSError(head.decode(errors="replace").partition("\r")[0].removeprefix("HTTP/1.1 "))
    return plain if port in STARTTLS_PORTS else TLS.wrap_socket(plain, server_hostname=host)


class Imap(imaplib.IMAP4):
    """Reads without imaplib's file, which cannot be used again after a time-out."""

    def __init__(self) -> None:
        self.unread = bytearray()
        super().__init__(*IMAP)

    def _create_socket(self, timeout: float | None) -> socket.socket:
        return dial(*IMAP)

    def read(self, size: int) -> bytes:
        while len(self.unread) < size:
            self.fill()
        taken = bytes(self.unread[:size])
        del self.unread[:size]
        return taken

    def readline(self) -> bytes:
        while b"\n" not in self.unread:
            self.fill()
        return self.read(self.unread.index(b"\n") + 1)

    def fill(self) -> None:
        if len(self.unread) > 2 * LARGEST_MAIL or not (more := self.sock.recv(1 << 16)):
            raise OSError("the connection ended")
        self.unread += more

    def secure(self) -> None:
        if IMAP[1] in STARTTLS_PORTS:
            self.starttls(TLS)

    def _get_capabilities(self) -> None:
        # It is the first read after STARTTLS, and what came before that is anyone's.
        self.unread.clear()
        self.capabilities = tuple(self.capability()[1][-1].decode().upper().split())

    def sign_in(self) -> None:
        # LOGIN takes only ASCII, but some servers have nothing else.
        if "AUTH=PLAIN" in self.capabilities or not LOGIN.isascii():
            self.authenticate("PLAIN", lambda _: LOGIN)
        else:
            self.login(USER, PASSWORD)

    def open_inbox(self) -> None:
        self._get_capabilities()
        # 163.com and its kin open no folder for a client that has not said its name (RFC 2971).
        if "ID" in self.capabilities:
            with suppress(self.error):
                self.xatom("ID", '("name" "peaclaw" "version" "1")')
        status, words = self.select()
        if status != "OK":
            raise self.error(f"it will not open INBOX: {words}")

    def ask(self, command: str, *arguments: str) -> list[Any]:
        status, data = self.uid(command, *arguments)
        if status != "OK":
            raise self.error(f"{command} failed: {data}")
        return data

    def wait_for_mail(self) -> None:
        # Mail may have come while we looked.
        if self.response("EXISTS")[1] != [None]:
            return
        if "IDLE" not in self.capabilities:
            time.sleep(POLL_SECONDS)
            self.noop()
            return
        self.send(b"idle IDLE\r\n")
        has_news = False
        while not (line := self.readline()).startswith(b"+"):
            has_news = True
            if line.startswith(b"idle "):
                raise self.error(f"IDLE failed: {line!r}")
        deadline = time.monotonic() + IDLE_SECONDS
        with suppress(TimeoutError):
            while not has_news and (left := deadline - time.monotonic()) > 0:
                self.sock.settimeout(left)
                has_news = not self.readline().startswith(b"* OK")
        self.sock.settimeout(PATIENCE)
        self.send(b"DONE\r\n")
        while not self.readline().startswith(b"idle "):
            pass


class Smtp(smtplib.SMTP):
    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        return dial(host, port)

    def sign_in(self) -> tuple[int, bytes]:
        """Not `login`, which takes only ASCII."""
        ways = self.esmtp_features.get("auth", "").upper().split()
        if "PLAIN" in ways or "LOGIN" not in ways:
            return self.docmd("AUTH PLAIN", b64encode(LOGIN).decode())
        code, words = self.docmd("AUTH LOGIN")
        for answer in (USER, PASSWORD):
            if code == 334:
                code, words = self.docmd(b64encode(answer.encode()).decode())
        return code, words


def trim(folder: Path, most_bytes: int) -> None:
    """Keeps the newest files."""
    for path in sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime):
        most_bytes -= path.stat().st_size
        if most_bytes < 0:
            path.unlink()


def thread_file(person: str, thread_id: str | None) -> Path:
    return THREADS / letters.digest(f"{person} {thread_id}")


def refuse_replay(letter: Letter, name: str) -> None:
    """A copy of a signed mail is signed too. So each is remembered, and one too old to be remembered proves nobody."""
    earliest, marks = json.loads(OBEYED.read_text())
    # The same name is the same mail, offered again after a crash.
    if any(mark in letter.marks and taken_as != name for _, mark, taken_as in marks):
        raise Unwanted(f"it is a copy of an earlier mail from {letter.sender}")
    if letter.proven and not earliest < letter.written < time.time() + DAY:
        letter.doubt = "its date is missing, too old or in the future"
    if letter.proven:
        marks = sorted(marks + [[letter.written, mark, name] for mark in letter.marks])
        remember(max([earliest] + [written for written, _, _ in marks[:-MOST_MARKS]]), marks[-MOST_MARKS:])


def remember(earliest: float, marks: list[Any]) -> None:
    save(draft := OBEYED.with_suffix(".new"), json.dumps([earliest, marks]).encode())
    draft.replace(OBEYED)
    folder = os.open(".", os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


class Inbox:
    """Offers one mail at a time, and marks it as read only when the gateway has stored it."""

    def __init__(self) -> None:
        self.acks: queue.Queue[Json] = queue.Queue()
        self.taken: deque[tuple[float, str, bool]] = deque(maxlen=10 * MOST_IN_AN_HOUR)
        self.pause = 1

    def watch(self) -> None:
        while True:
            try:
                imap = Imap()
                try:
                    self.serve(imap)
                finally:
                    imap.sock.close()
            except (OSError, imaplib.IMAP4.error) as error:
                # Most connections that drop are back at the first try.
                if self.pause > 1:
                    say("down", why=f"cannot read mail at {IMAP[0]}: {error}")
                time.sleep(self.pause)
                self.pause = min(2 * self.pause, POLL_SECONDS)

    def serve(self, imap: Imap) -> None:
        imap.secure()
        try:
            imap.sign_in()
        except imap.abort:
            raise
        except imap.error as error:
            self.pause = LOGIN_PAUSE
            raise imap.error(f"it refused the login; check MAIL_PASSWORD and MAIL_USER ({error})") from error
        imap.open_inbox()
        validity = imap.response("UIDVALIDITY")[1][0].decode()
        # Not sooner, since a certificate that passed shows that the clock is about right.
        if not OBEYED.exists():
            remember(time.time() - DAY, [])
        say("ready")
        while True:
            imap.untagged_responses.clear()
            for uid in (imap.ask("SEARCH", "UNSEEN", "SINCE", SINCE.read_text())[0] or b"").decode().split():
                self.offer(imap, uid, f"{validity}.{uid}")
                imap.ask("STORE", uid, "+FLAGS.SILENT", r"(\Seen)")
            self.pause = 1
            imap.wait_for_mail()

    def offer(self, imap: Imap, uid: str, name: str) -> None:
        is_large = uid.encode() in (imap.ask("SEARCH", "UID", uid, "LARGER", str(LARGEST_MAIL))[0] or b"").split()
        fetched = imap.ask("FETCH", uid, "(BODY.PEEK[HEADER])" if is_large else "(BODY.PEEK[])")
        raw = next((item[1] for item in fetched if isinstance(item, tuple)), b"")
        try:
            letter = letters.read(raw, ADDRESS, VERIFIER)
            refuse_replay(letter, name)
            self.count(letter)
        except OSError:
            # With a full disk the mail waits.
            raise
        except Exception as error:
            # The parser has many ways to fail, and no mail may hold up those after it.
            return log(f"left out mail {uid}: {error if isinstance(error, Unwanted) else repr(error)}")
        if is_large:
            letter.text, letter.files = f"{letter.text}\n{TOO_LARGE}", []
        self.hand_over(letter, name)

    def count(self, letter: Letter) -> None:
        now, who = time.monotonic(), (letter.sender, letter.proven)
        if sum(it[1:] == who and now - it[0] < 3600 for it in self.taken) >= MOST_IN_AN_HOUR:
            raise Unwanted(f"{letter.sender} has sent {MOST_IN_AN_HOUR} within the hour")
        self.taken.append((now, *who))

    def hand_over(self, letter: Letter, name: str) -> None:
        record, files = thread_file(letter.sender, letter.thread_id), []
        paths = [FILES / f"{name}.{number}" for number in range(len(letter.files))]
        for path, file in zip(paths, letter.files, strict=True):
            save(path, file.content)
            files.append({"path": str(path), "name": file.name, "type": file.media_type})
        save(record, json.dumps(asdict(letter.thread)).encode())
        # A pairing code to a forged address would go to someone who never wrote.
        who = {"sender": letter.sender, "name": letter.name, "proven": letter.proven, "listed_only": not letter.proven}
        say("message", id=name, thread=letter.thread_id, text=letter.text, files=files, **who)
        while (ack := self.acks.get())["id"] != name:
            pass
        if "error" in ack:
            for path in (record, *paths):
                path.unlink()
        elif not letter.proven:
            # It was taken, so its address is an owner's.
            say("note", why=f"I took a mail with an owner's address as a guest's, since {letter.doubt}.")
        trim(FILES, FILES_BYTES)
        trim(THREADS, THREADS_BYTES)


def save(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def send(request: Json) -> Json:
    """The fields of its result."""
    to, file, thread = request.get("to", "").lower(), None, None
    if not letters.ADDRESS.fullmatch(to):
        return {"error": "refused", "why": "That is not an e-mail address."}
    if named := request.get("file"):
        if (path := Path(named["path"])).stat().st_size > LARGEST_MAIL * 0.7:
            return {"error": "refused", "why": "It is too large for a mail."}
        file = File(named["name"], named["type"], path.read_bytes())
    with suppress(OSError, ValueError):
        thread = Thread(**json.loads(thread_file(to, request.get("thread")).read_text()))
    mail = letters.write(ADDRESS, to, request["key"], thread, request["text"], request["html"], file)
    try:
        with closing(Smtp(*SMTP, local_hostname="localhost")) as smtp:
            if SMTP[1] in STARTTLS_PORTS:
                smtp.starttls(context=TLS)
            smtp.ehlo()
            code, words = smtp.sign_in()
            if code != 235:
                log(f"{SMTP[0]} refused the login; check MAIL_PASSWORD and MAIL_USER ({code} {words!r})")
                return {"error": "later", "seconds": LOGIN_PAUSE}
            return submit(smtp, to, mail)
    except OSError as error:
        return {"error": "later", "why": f"cannot send mail at {SMTP[0]}: {error}"}


def submit(smtp: Smtp, to: str, mail: bytes) -> Json:
    code, words = smtp.mail(ADDRESS)
    if code < 300:
        code, words = smtp.rcpt(to)
    if code < 300:
        try:
            code, words = smtp.data(mail)
        except smtplib.SMTPDataError as error:
            code, words = error.smtp_code, str(error.smtp_error).encode()
        except OSError as error:
            return {"error": "doubtful", "why": f"{SMTP[0]} did not say whether it took the mail: {error}"}
    why = f"{SMTP[0]} says: {code} {words.decode(errors='replace')}"
    return {} if 200 <= code < 300 else {"error": "refused" if code >= 500 else "later", "why": why}


def answer(request: Json) -> None:
    say("result", request=request["request"], **send(request))


def end(failure: threading.ExceptHookArgs) -> None:
    """The gateway starts us afresh, which is better than going on with a thread less."""
    traceback.print_exception(failure.exc_value)
    os._exit(1)


def main() -> None:
    threading.excepthook = end
    FILES.mkdir(exist_ok=True)
    THREADS.mkdir(exist_ok=True)
    # What lay unread long before the first start was not meant for us.
    if not SINCE.exists() or not SINCE.read_text():
        save(SINCE, time.strftime("%d-%b-%Y", time.gmtime(time.time() - DAY)).encode())
    inbox = Inbox()
    threading.Thread(target=inbox.watch, daemon=True).start()
    for line in map(json.loads, sys.stdin):
        if line["type"] == "ack":
            inbox.acks.put(line)
        elif line["type"] == "send":
            threading.Thread(target=answer, args=(line,), daemon=True).start()
        elif line["type"] in ("ping", "typing"):
            say("result", request=line["request"])
        elif "request" in line:
            say("result", request=line["request"], error="refused", why="E-mail cannot do that.")


if __name__ == "__main__":
    main()
