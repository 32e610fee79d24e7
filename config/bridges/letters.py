"""Reading and writing mail, for mail.py. Nothing here does I/O."""

import hashlib
import re
from dataclasses import dataclass
from email import message_from_bytes, policy
from email.message import EmailMessage, MIMEPart
from email.utils import formatdate, mktime_tz, parsedate_tz
from fnmatch import fnmatchcase
from functools import lru_cache
from html.parser import HTMLParser
from itertools import count
from typing import Any

# The subject of mail that answers no thread. A reply to it, or a mail with no subject, goes on with the main chat.
MAIN_SUBJECT = "peaclaw"
ADDRESS = re.compile(r"[a-z0-9_+='-][a-z0-9._+='-]{0,63}@[a-z0-9.-]{1,180}")
MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,250}>")
ROBOT = re.compile(r"(mailer-daemon|postmaster|.*no[-_.]?reply.*|bounces?([-+].*)?)@")
# What comes after an answer's own words. Outlook quotes with no marks, under a copy of the headers.
ORIGINAL = re.compile(r"^(-{3,} ?Original Message ?-{3,}|(_{10,}\n)?From: .*\n(Sent|Date): )", re.MULTILINE | re.I)
FORWARD = re.compile(r"(?i)\[?(fwd?|wg|tr|rv|enc|doorst|vb|vl|pd|转发|轉寄|転送) ?[:：]")
LONGEST_TEXT = 60_000
MOST_FILES = 20
# The parser's time grows with the square of a header's length, so a stranger could keep it busy for hours.
LONGEST_HEADER = 2000
MOST_PARTS = 200
# A signature covers the last header of a name, and the parser takes the first.
SINGLE = ("to", "subject", "date", "message-id", "content-type", "content-transfer-encoding")
RESULTS = "authentication-results"
# Providers that stamp a mail after they have noted its arrival, so that a Received line of theirs ends their headers.
STAMPS_ABOVE_ITS_RECEIVED = ("messagingengine.com", "icloud.com")
# Providers whose name in those headers differs from mail to mail, or from check to check. The first is Fastmail.
MANY_SERVERS = (*STAMPS_ABOVE_ITS_RECEIVED, "yahoo.com")
WRITING = policy.SMTP.clone(cte_type="7bit", refold_source="none")


@dataclass
class Thread:
    subject: str
    # The first mail's id and the latest ones.
    references: list[str]


@dataclass
class File:
    name: str
    media_type: str
    content: bytes


@dataclass
class Letter:
    sender: str
    name: str
    # Why the sender is not proven. Empty if they are.
    doubt: str
    # None for the main chat.
    thread_id: str | None
    thread: Thread
    text: str
    files: list[File]
    # In seconds since 1970, or 0.
    written: int
    # A copy has one of these at least, whichever unsigned header was changed in it.
    marks: list[str]

    @property
    def proven(self) -> bool:
        return not self.doubt


class Unwanted(Exception):
    """A mail that must not be answered."""


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def one_line(text: str) -> str:
    words = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    # A header's parser would decode "=?...?=", which may hide a line break.
    return words.replace("=?", "= ?")[:200]


def raw_headers(mail: EmailMessage, name: str) -> list[str]:
    """From the top down, and not decoded."""
    return [" ".join(str(value).lower().split()) for key, value in mail.raw_items() if key.lower() == name]


def parse(raw: bytes) -> EmailMessage:
    parts = count()

    @lru_cache(maxsize=8)
    def header(name: str, value: str) -> Any:
        return policy.default.header_factory(name, value[:LONGEST_HEADER])

    def part(policy: Any) -> EmailMessage:
        if next(parts) > MOST_PARTS:
            raise Unwanted(f"it has over {MOST_PARTS} parts")
        return EmailMessage(policy)

    reading = policy.default.clone(header_factory=header, message_factory=part, refold_source="none")
    return message_from_bytes(raw, policy=reading)


def read(raw: bytes, own_address: str, verifier: str) -> Letter:
    mail = parse(raw)
    sender, name = sender_of(mail)
    if sender == own_address or is_automatic(mail, sender):
        raise Unwanted(f"it is from a machine or a list ({sender})")
    doubt = doubt_about(mail, sender, verifier.lower())
    if not doubt and not is_meant_for(mail, own_address):
        doubt = "my address was not in To, or one of its headers stood twice"
    earlier = MESSAGE_ID.findall(str(mail["References"] or mail["In-Reply-To"] or ""))
    ids = earlier + MESSAGE_ID.findall(str(mail["Message-ID"] or ""))[:1]
    subject = re.sub(r"(?i)^((re|aw|sv): *)+", "", one_line(str(mail["Subject"] or ""))) or MAIN_SUBJECT
    is_forward = FORWARD.match(one_line(str(mail["Subject"] or "")))
    text = own_words(mail, is_reply=bool(earlier) and not is_forward)
    if is_forward:
        # By this mark peaclaw knows that the words are not the sender's.
        text = f"[Forwarded mail]\nSubject: {subject}\n\n{text}"
    elif re.match(r"[!/]\w", text):
        # A command ends before "Sent from my phone".
        text = text.partition("\n\n")[0]
    elif not earlier and subject != MAIN_SUBJECT:
        text = f"Subject: {subject}\n\n{text}" if text else subject
    thread_id = None if subject == MAIN_SUBJECT else digest(ids[0] if ids else subject)
    thread = Thread(subject, ids[:1] + ids[1:][-9:])
    date, files = parsedate_tz(next(iter(raw_headers(mail, "date")), "")), files_of(mail)[:MOST_FILES]
    written = mktime_tz(date) if date else 0
    # A signature lets the spacing change.
    content = f"{written} {text.split()} {[hashlib.sha256(file.content).digest() for file in files]}"
    own_id = MESSAGE_ID.findall(" ".join(raw_headers(mail, "message-id")))[:1]
    marks = [digest(f"{sender} {mark}") for mark in (content, *own_id)]
    return Letter(sender, name, doubt, thread_id, thread, text[:LONGEST_TEXT], files, written, marks)


def sender_of(mail: EmailMessage) -> tuple[str, str]:
    """Only from a line that every parser reads alike, since the server has judged its own reading."""
    lines, header = raw_headers(mail, "from"), mail["From"]
    if len(lines) == 1 and len(header.addresses) == 1:
        address = header.addresses[0].addr_spec.lower()
        form = rf'(?:"[^"\\]*"|[^"<>@(),;:\\])*<{re.escape(address)}>|{re.escape(address)}(?: \([^()\\]*\))?'
        if ADDRESS.fullmatch(address) and re.fullmatch(form, lines[0]):
            return address, one_line(header.addresses[0].display_name) or address
    raise Unwanted("it has not just one plain From address")


def is_meant_for(mail: EmailMessage, address: str) -> bool:
    """A signed mail to someone else is still signed when they add a Cc or a second To, and send it on to us."""
    recipients = [it.addr_spec.lower() for it in mail["To"].addresses] if mail["To"] else []
    return address in recipients and all(len(raw_headers(mail, name)) <= 1 for name in SINGLE)


def is_automatic(mail: EmailMessage, sender: str) -> bool:
    return (
        any(not value.startswith("no") for value in raw_headers(mail, "auto-submitted"))
        or any(value in ("bulk", "list", "junk", "auto_reply") for value in raw_headers(mail, "precedence"))
        or any(name in mail for name in ("List-Id", "List-Unsubscribe", "X-Autoreply", "X-Autorespond"))
        or "<>" in raw_headers(mail, "return-path")
        or mail.get_content_type() == "multipart/report"
        or bool(ROBOT.match(sender))
    )


def doubt_about(mail: EmailMessage, sender: str, verifier: str) -> str:
    """Why the provider's Authentication-Results (RFC 8601) do not prove the sender. Empty if they do."""
    if not verifier:
        return "MAIL_VERIFIER is not set"
    provider = next((name for name in MANY_SERVERS if f".{verifier}".endswith(f".{name}")), "")
    names, results = [verifier, *([f"*.{provider}"] if provider else [])], []
    for header in providers_headers(mail, provider in STAMPS_ABOVE_ITS_RECEIVED):
        server, *own = (result.split() for result in without_remarks(header).split(";"))
        if not server or not any(fnmatchcase(server[0], name) for name in names):
            return "it was checked by a server other than MAIL_VERIFIER"
        results += own
    verdicts = [result for result in results if result and result[0].startswith("dmarc")]
    if len(verdicts) != 1:
        return "my mail provider gave no DMARC verdict on it that I can rely on"
    judged = {f"header.from={name}" for name in (sender.partition("@")[2], sender, f"<{sender}>")}
    return "" if verdicts[0][0] == "dmarc=pass" and judged & set(verdicts[0]) else "it did not pass the DMARC check"


def providers_headers(mail: EmailMessage, stamps_above_its_received: bool) -> list[str]:
    """The Authentication-Results that the sender cannot have written.

    All that a sender writes lies below all of the provider's Received lines. So beside the topmost, only those count
    that stand above a Received line which is surely the provider's.
    """
    lines = [key.lower() for key, _ in mail.raw_items() if key.lower() in (RESULTS, "received")]
    headers = raw_headers(mail, RESULTS)
    first = lines.index(RESULTS) if headers else len(lines)
    if "received" in lines[first:] and (first == 0 or stamps_above_its_received):
        return headers[: lines[first:].index("received")]
    return headers[:1]


def without_remarks(header: str) -> str:
    """Comments and quoted strings repeat what the sender chose. Nothing is left if they do not close."""
    kept, depth, is_quoted = "", 0, False
    for token in re.findall(r"\\.|.", header):
        if token == '"' and not depth:
            is_quoted = not is_quoted
        elif token in ("(", ")") and not is_quoted:
            depth += 1 if token == "(" else -1
            if depth < 0:
                return ""
        elif not depth and not is_quoted:
            kept += token
    return "" if depth or is_quoted else kept


class Page(HTMLParser):
    """HTML as text, with its quotations marked as plain mail marks them."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.quotes, self.is_hidden = 0, False
        self.feed(html)
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.is_hidden = tag in ("script", "style", "title")
        self.quotes += tag == "blockquote"
        self.end_line(tag)

    def handle_endtag(self, tag: str) -> None:
        self.is_hidden = False
        self.quotes = max(0, self.quotes - (tag == "blockquote"))
        self.end_line(tag)

    def end_line(self, tag: str) -> None:
        if tag in ("br", "p", "div", "li", "tr", "blockquote", "h1", "h2", "h3"):
            self.pieces.append("\n> " if self.quotes else "\n")

    def handle_data(self, data: str) -> None:
        if not self.is_hidden:
            self.pieces.append(re.sub(r"\s+", " ", data))


def own_words(mail: EmailMessage, is_reply: bool) -> str:
    if (body := mail.get_body(("plain", "html"))) is None:
        return ""
    content = bytes_of(body)[: 10 * LONGEST_TEXT]
    try:
        text = content.decode(body.get_content_charset("utf-8"), "replace")
    except (LookupError, ValueError):
        text = content.decode("utf-8", "replace")
    if body.get_content_subtype() == "html":
        text = re.sub(r"\n\s*\n", "\n\n", "".join(Page(text).pieces))
    text = text.replace("\r\n", "\n").encode(errors="replace").decode()
    if not is_reply:
        return text.strip()
    lines = ORIGINAL.split(text)[0].partition("\n-- \n")[0].rstrip().split("\n")
    # Only the quotation at the end goes, with its "Anna wrote:". One that is answered line by line is needed.
    was_quoted = lines[-1].startswith(">")
    while lines and (lines[-1].startswith(">") or not lines[-1].strip()):
        lines.pop()
    if was_quoted and lines[1:] and lines[-1].rstrip().endswith(":"):
        last = lines.pop()
        if lines and lines[-1].startswith("On ") and not last.startswith("On "):
            lines.pop()
    return "\n".join(lines).strip()


def bytes_of(part: MIMEPart) -> bytes:
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def files_of(mail: EmailMessage) -> list[File]:
    if mail.get_content_maintype() == "multipart":
        return [file for part in mail.iter_parts() if isinstance(part, EmailMessage) for file in files_of(part)]
    name, kind = one_line(mail.get_filename() or ""), one_line(mail.get_content_type())
    if kind == "message/rfc822":
        return [File(name or "mail.eml", kind, b"".join(part.as_bytes() for part in mail.iter_parts()))]
    is_body = kind in ("text/plain", "text/html") and not mail.is_attachment()
    return [] if is_body else [File(name or "attachment", kind, bytes_of(mail))]


def write(sender: str, to: str, key: str, thread: Thread | None, text: str, html: str, file: File | None) -> bytes:
    """The words go into the body alone. A repeat has the same Message-ID, by which many mailboxes drop it."""
    mail = EmailMessage(WRITING)
    mail["From"], mail["To"], mail["Date"] = sender, to, formatdate(localtime=True)
    mail["Message-ID"] = f"<{key}@{sender.partition('@')[2]}>"
    mail["Subject"] = f"Re: {thread.subject}" if thread else MAIN_SUBJECT
    # These keep an absence notice from answering us (RFC 3834).
    mail["Auto-Submitted"] = "auto-replied" if thread else "auto-generated"
    mail["X-Auto-Response-Suppress"] = "All"
    if thread and thread.references:
        # As they are, since a long id that is folded is no longer the same.
        mail.set_raw("In-Reply-To", thread.references[-1])
        mail.set_raw("References", "\n ".join(thread.references))
    mail.set_content(text, cte="quoted-printable")
    if "<" in html:
        mail.add_alternative(f'<div style="white-space: pre-wrap">{html}</div>', subtype="html", cte="quoted-printable")
    if file:
        kind, _, subtype = file.media_type.partition("/")
        mail.add_attachment(file.content, maintype=kind, subtype=subtype, filename=one_line(file.name))
    return mail.as_bytes()
