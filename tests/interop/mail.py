"""The e-mail bridge against Dovecot and Exim, once with TLS from the start and once with STARTTLS."""

import os
import pwd
import smtplib
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fake_mail import BOT, PASSWORD, MailWorld
from suite import conform, eventually

from rig import scratch, serve_tls

POSTMAN = pwd.getpwnam("Debian-exim")
DOVECOT = """
base_dir = {0}/run
state_dir = {0}/run
log_path = {0}/dovecot.log
listen = 127.0.0.1
protocols = imap
first_valid_uid = 1
ssl = required
ssl_cert = <{0}/server.pem
ssl_key = <{0}/server.key
mail_location = maildir:{0}/mail/%n
passdb {{
  driver = passwd-file
  args = {0}/passwords
}}
userdb {{
  driver = static
  args = uid={1.pw_uid} gid={1.pw_gid}
}}
"""
EXIM = """
primary_hostname = example.org
spool_directory = {0}/spool
log_file_path = {0}/spool/%s.log
keep_environment =
deliver_drop_privilege
local_interfaces = 127.0.0.1
daemon_smtp_ports = 25 : 465 : 587
tls_on_connect_ports = 465
tls_certificate = {0}/server.pem
tls_privatekey = {0}/server.key
auth_advertise_hosts = ${{if def:tls_in_cipher {{*}}}}
acl_smtp_rcpt = recipient
begin acl
recipient:
  accept authenticated = *
  accept condition = ${{if ={{$received_port}}{{25}}}}
begin routers
everyone:
  driver = accept
  transport = maildir
begin transports
maildir:
  driver = appendfile
  directory = {0}/mail/${{lookup{{$local_part}}lsearch{{{0}/people}}{{$value}}{{other}}}}
  maildir_format
  return_path_add
begin authenticators
plain:
  driver = plaintext
  public_name = PLAIN
  server_condition = ${{if and {{{{eq{{$auth2}}{{{1}}}}} {{eq{{$auth3}}{{{2}}}}}}}}}
"""


class RealMail(MailWorld):
    def __init__(self, folder: Path, imap_port: int, smtp_port: int) -> None:
        super().__init__(folder, f"127.0.0.1:{imap_port}", f"127.0.0.1:{smtp_port}")

    def deliver(self, raw: bytes) -> None:
        box = self.folder / "mail" / "bot"
        before = len(list(box.glob("[nc]*/*")))
        with smtplib.SMTP("127.0.0.1", local_hostname="example.org") as smtp:
            smtp.sendmail(self.owner, BOT, raw)
        # The queue keeps no order.
        eventually(lambda: len(list(box.glob("[nc]*/*"))) > before, "Exim did not deliver")

    def mailbox(self, address: str) -> list[bytes]:
        files = (self.folder / "mail" / address.partition("@")[0]).glob("new/*")
        return [path.read_bytes() for path in sorted(files, key=lambda path: path.stat().st_mtime_ns)]

    def drop(self) -> None:
        subprocess.run(["doveadm", "-c", f"{self.folder}/dovecot.conf", "kick", BOT], check=True, capture_output=True)

    def complaints(self) -> list[str]:
        return ["mail to someone else"] if self.mailbox("other") else []


def is_open(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@contextmanager
def servers() -> Iterator[Path]:
    with scratch() as folder, (folder / "servers.log").open("w") as log:
        serve_tls(folder)
        (folder / "server.key").chmod(0o644)
        for name in ("mail", "spool"):
            (folder / name).mkdir()
            os.chown(folder / name, POSTMAN.pw_uid, POSTMAN.pw_gid)
        (folder / "passwords").write_text(f"{BOT}:{{PLAIN}}{PASSWORD}\n")
        (folder / "people").write_text("".join(f"{name}: {name}\n" for name in ("bot", "owner", "stranger")))
        (folder / "dovecot.conf").write_text(DOVECOT.format(folder, POSTMAN))
        (folder / "exim.conf").write_text(EXIM.format(folder, BOT, PASSWORD))
        commands = [["dovecot", "-F", "-c", f"{folder}/dovecot.conf"]]
        commands += [["exim4", "-C", f"{folder}/exim.conf", "-bdf", "-oP", f"{folder}/spool/pid"]]
        processes = [subprocess.Popen(command, stdout=log, stderr=log) for command in commands]
        try:
            eventually(lambda: is_open(143) and is_open(25), "the servers did not start")
            yield folder
        except BaseException:
            print(*(path.read_text()[-2000:] for path in folder.rglob("*.log")), file=sys.stderr)
            raise
        finally:
            for process in processes:
                process.terminate()
                process.wait()


for ports in ((993, 465), (143, 587)):
    with servers() as files:
        world = RealMail(files, *ports)
        conform(world, *world.cases())
