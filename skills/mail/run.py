import email.policy
import email.utils
import html
import imaplib
import os
import re
import smtplib
import socket
import ssl
import sys
from contextlib import suppress
from email.message import EmailMessage
from typing import Any
from urllib.parse import urlsplit

TLS = ssl.create_default_context()
MARKS = {"read": ("+FLAGS", r"(\Seen)"), "unread": ("-FLAGS", r"(\Seen)"), "flagged": ("+FLAGS", r"(\Flagged)")}


def tunnel(host: str, port: int) -> socket.socket:
    proxy = urlsplit(os.environ["HTTPS_PROXY"])
    link = socket.create_connection((proxy.hostname, proxy.port or 80), 60)
    link.sendall(f"CONNECT {host}:{port} HTTP/1.1\r\n\r\n".encode())
    head = b""
    # Byte by byte, since the server's greeting follows.
    while not head.endswith(b"\r\n\r\n") and (byte := link.recv(1)):
        head += byte
    if head[9:12] != b"200":
        raise OSError(head[13:].decode().split("\r")[0])
    return link


class Imap(imaplib.IMAP4):
    def _create_socket(self, timeout: object) -> socket.socket:
        return TLS.wrap_socket(tunnel(self.host, self.port), server_hostname=self.host)

    def folder(self, name: str) -> str:
        """The one with that role, whatever it is called. A missing one is made."""
        if not re.fullmatch(r"[\w ./\[\]&-]+", name, re.ASCII):
            raise ValueError("a folder's name must be plain ASCII")
        for role in (name, name.replace("Archive", "All")):
            for line in done(self.list()):
                found = re.fullmatch(r"\((.*?)\) \S+ (.*)", line.decode()) if isinstance(line, bytes) else None
                if found and f"\\{role}" in found[1].split():
                    return found[2]
        self.create(f'"{name}"')
        return f'"{name}"'

    def message(self, uid: str, part: str = "") -> Any:
        for item in done(self.uid("FETCH", str(int(uid)), f"(BODY.PEEK[{part}]<0.500000>)")):
            if isinstance(item, tuple):
                return email.message_from_bytes(item[1], policy=email.policy.default)
        raise ValueError(f"the inbox has no mail {uid}")


class Smtp(smtplib.SMTP):
    def _get_socket(self, host: str, port: int, timeout: object) -> socket.socket:
        link = tunnel(host, port)
        return TLS.wrap_socket(link, server_hostname=host) if port == 465 else link


def done(answer: tuple[str, Any]) -> Any:
    if answer[0] != "OK":
        raise OSError(answer[1])
    return answer[1]


def place(server: str, usual: int) -> tuple[str, int]:
    host, _, port = server.partition(":")
    return host, int(port or usual)


def header(mail: Any, name: str) -> str:
    try:
        return " ".join(str(mail[name] or "").split())[:200]
    except Exception:  # Python's parser fails in many ways on bad headers.
        return "?"


def show(mail: Any) -> None:
    for name in ("From", "Reply-To", "To", "Cc", "Date", "Subject"):
        if value := header(mail, name):
            print(f"{name}: {value}")
    print("Attached:", [part.get_filename() for part in mail.iter_attachments()])
    if (body := mail.get_body(("plain", "html"))) is not None:
        try:
            text = body.get_content()
        except LookupError:
            text = body.get_payload(decode=True).decode(errors="replace")
        if body.get_content_subtype() == "html":
            text = html.unescape(re.sub(r"(?is)<(style|script).*?(</\1>|\Z)|<[^<>]*>", " ", text))
        text = re.sub(r"\s{2,}", "\n", text)
        print(text[:6000], "[cut]" * (len(text) > 6000))


def compose(imap: Imap, sender: str, to: str, subject: str, body: str, uid: str = "") -> EmailMessage:
    mail = EmailMessage(email.policy.SMTP.clone(cte_type="7bit"))
    # An encoded word would be sent as something that the owner was not shown.
    if "=?" in to + subject:
        raise ValueError("write TO and SUBJECT as plain text")
    mail["From"], mail["To"], mail["Subject"] = sender, to, subject
    mail["Date"] = email.utils.formatdate(localtime=True)
    mail["Message-ID"] = email.utils.make_msgid(domain=sender.split("@")[-1])
    if uid and (parent := header(imap.message(uid, "HEADER"), "Message-ID")):
        mail["In-Reply-To"] = mail["References"] = parent
    mail.set_content(body)
    return mail


def main() -> None:
    account = os.environ.get("SKILL_KEY", "").split(maxsplit=3)
    if len(account) < 4:
        sys.exit("No account. See Set-up in SKILL.md.")
    address, imap_host, smtp_host, password = account
    imap = Imap(*place(imap_host, 993))
    imap.login(address, password)
    # 163.com and its kin open no folder for a client that has not said its name.
    if b"ID" in done(imap.capability())[-1].upper().split():
        with suppress(imap.error):
            imap.xatom("ID", '("name" "peaclaw" "version" "1")')
    done(imap.select())
    match sys.argv[1:]:
        case ["list", *words]:
            if words:
                imap.literal = " ".join(words).encode()  # type: ignore[assignment]
            found = done(imap.uid("SEARCH", "CHARSET UTF-8 TEXT" if words else "UNSEEN"))[0]
            uids = (found or b"").decode().split()
            if len(uids) > 30:
                print(f"The newest 30 of {len(uids)}:")
            for uid in uids[:-31:-1]:
                mail = imap.message(uid, "HEADER")
                bulk = ["bulk"] * ("List-Unsubscribe" in mail)
                print(uid, header(mail, "Date")[:16], header(mail, "From"), header(mail, "Subject"), *bulk, sep=" | ")
        case ["read", uid]:
            show(imap.message(uid))
        case ["mark", mark, *uids] if mark in MARKS and "".join(uids).isdigit():
            done(imap.uid("STORE", ",".join(uids), *MARKS[mark]))
        case ["move", folder, *uids] if "".join(uids).isdigit():
            done(imap.uid("MOVE", ",".join(uids), imap.folder(folder)))
        case ["draft", *fields] if len(fields) in (3, 4):
            done(imap.append(imap.folder("Drafts"), r"(\Draft)", "", compose(imap, address, *fields).as_bytes()))
            print("Saved in Drafts.")
        case ["send", *fields] if len(fields) in (3, 4):
            mail, (host, port) = compose(imap, address, *fields), place(smtp_host, 465)
            smtp = Smtp(host, port, "localhost")
            if port != 465:
                smtp.starttls(context=TLS)
            smtp.login(address, password)
            refused = smtp.send_message(mail)
            print(f"Sent, except to {refused}." if refused else "Sent.", flush=True)
            done(imap.append(imap.folder("Sent"), r"(\Seen)", "", mail.as_bytes()))
        case _:
            sys.exit("See SKILL.md for the verbs.")


try:
    main()
except (OSError, ValueError, imaplib.IMAP4.error) as error:
    sys.exit(f"Failed: {error}")
