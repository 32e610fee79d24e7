"""The conformance suite in encrypted rooms on Synapse, where each person has an app on Element's libraries."""

import json
import os
import resource
import subprocess
import time
from pathlib import Path
from typing import Any

from homeserver import SynapseWorld, synapse
from matrix_world import BOT, BY_PASSWORD, CASES, ENCRYPTION, PASSWORD, Person, answer
from suite import Bot, conform, eventually
from world import Chat

from rig import require
from server import Json

MESSAGE, ENCRYPTED = "m.room.message", "m.room.encrypted"
NO_KEY = "your app did not send me its key"


class App(Person):
    def __init__(self, url: str, name: str) -> None:
        super().__init__(url, name)
        self.read: dict[str, Json] = {}
        self.open()

    def open(self) -> None:
        """It ends with its input."""
        command = [os.environ["NODE"], os.environ["MATRIX_APP"], self.url, self.id, self.token, PASSWORD]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.do("sessions")

    def close(self) -> None:
        self.process.communicate()

    def do(self, *action: object) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(action), file=self.process.stdin, flush=True)
        outcome = json.loads(self.process.stdout.readline())
        require("result" in outcome, f"{self.id}'s app failed to {action[0]}: {outcome}")
        return outcome["result"]

    def make_room(self, *invited: str, **more: Any) -> str:
        return super().make_room(*invited, initial_state=[ENCRYPTION], **more)

    def send(self, room: str, content: Json, kind: str = MESSAGE) -> str:
        return str(self.do("send", room, kind, content))

    def upload(self, content: bytes) -> Json:
        encrypted, secrets = self.do("encryptFile", content.hex())
        return {"file": secrets | super().upload(bytes.fromhex(encrypted))}

    def download(self, message: Json) -> bytes | None:
        if encrypted := super().download(message.get("file", {})):
            return bytes.fromhex(self.do("decryptFile", encrypted.hex(), message["file"]))
        return None

    def on_the_wire(self, room: str, kind: str = ENCRYPTED) -> list[Json]:
        return super().from_bot(room, kind)

    def from_bot(self, room: str, kind: str = MESSAGE) -> list[Json]:
        """Of messages, those that were encrypted and that it can decrypt."""
        if kind != MESSAGE:
            return self.on_the_wire(room, kind)
        events = self.on_the_wire(room)
        for event in events:
            if event["event_id"] not in self.read and (content := self.do("decrypt", event)):
                self.read[event["event_id"]] = event | {"content": content, "wire": event["content"]}
        return [self.read[it["event_id"]] for it in events if it["event_id"] in self.read]


class EncryptedWorld(SynapseWorld):
    """The bot's account was registered in an app, which gave it an identity that the bot has to replace."""

    bot: App
    anna: App
    stranger: App

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, App)
        self.bot.close()
        self.login, self.device = BY_PASSWORD, "PEACLAW"

    def is_ready(self) -> bool:
        return super().is_ready() and any(it.startswith(self.device) for it in self.anna.do("signedDevices", BOT))

    def key_of(self, chat: Chat, fragment: str) -> str:
        return str(answer(self, chat, fragment)["wire"]["session_id"])

    def start_new_key(self, chat: Chat = Chat.OWNER) -> None:
        self.anna.do("newKey", self.room(chat))


def restart(bot: Bot) -> None:
    bot.kill()
    bot.start()


def kills_while_keys_pass(bot: Bot, world: EncryptedWorld) -> None:
    for number, delay in enumerate([0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5]):
        world.start_new_key()
        world.say(Chat.OWNER, f"ping-killed{number}")
        time.sleep(delay)
        restart(bot)
        bot.expect(Chat.OWNER, f"pong-killed{number}.")
        bot.settle()
    require(not bot.showing(Chat.OWNER, NO_KEY), "a key was lost")


def a_key_that_the_server_has_deleted(bot: Bot, world: EncryptedWorld) -> None:
    """It comes with chatter, for which nothing else is written."""
    world.start_new_key(Chat.GROUP)
    world.say(Chat.GROUP, "chatter with a new key")
    time.sleep(3)
    restart(bot)
    bot.ping("kept", Chat.GROUP)


def fail_writes(bot: Bot, world: EncryptedWorld, beyond: int, text: str) -> None:
    """Then says `text` with a new key, and waits for the warning."""
    bot.settle()
    restart(bot)
    bot.settle()
    assert bot.process
    warnings = len(bot.showing(Chat.OWNER, "I cannot save anything"))
    resource.prlimit(bot.process.pid, resource.RLIMIT_FSIZE, (beyond, resource.RLIM_INFINITY))
    world.start_new_key()
    world.say(Chat.OWNER, text)
    eventually(lambda: bot.showing(Chat.OWNER, "I cannot save anything")[warnings:], "the owner was not warned")


def recover(bot: Bot, world: EncryptedWorld, tag: str) -> None:
    """The warning went by a session that was never stored, which the app may use for its next key."""
    restart(bot)
    bot.expect(Chat.OWNER, f"pong-{tag}.")
    bot.settle()
    shown = len(world.shown(Chat.OWNER))
    world.start_new_key()
    world.say(Chat.OWNER, f"ping-{tag}1")
    said = eventually(lambda: world.shown(Chat.OWNER)[shown:], "it was met with silence")[0].text
    require(NO_KEY in said or f"pong-{tag}1." in said, f"it said {said!r}")
    bot.ping(f"{tag}2")


def a_full_disk(bot: Bot, world: EncryptedWorld) -> None:
    """The store's header can be written, so it can still be opened and read."""
    fail_writes(bot, world, 8192, "ping-full")
    shown = len(world.shown(Chat.OWNER))
    world.say(Chat.OWNER, "!status")
    eventually(lambda: world.shown(Chat.OWNER)[shown:], "!status got no answer")
    recover(bot, world, "full")


def a_disk_that_takes_no_write(bot: Bot, world: EncryptedWorld) -> None:
    fail_writes(bot, world, 0, "ping-stuck")
    recover(bot, world, "stuck")


def a_late_key(bot: Bot, world: EncryptedWorld) -> None:
    world.start_new_key()
    world.anna.do("holdKeys")
    world.say(Chat.OWNER, "ping-late")
    # Its answer stores a position beyond the message that waits.
    bot.ping("overtaking", Chat.STRANGER)
    bot.settle()
    restart(bot)
    require(not bot.showing(Chat.OWNER, "pong-late") and world.anna.do("releaseKeys", True), "no key was held")
    bot.expect(Chat.OWNER, "pong-late.")


def a_lost_key(bot: Bot, world: EncryptedWorld) -> None:
    world.start_new_key()
    bot.settle()
    bot.kill()
    world.anna.do("holdKeys")
    for number in range(3):
        world.say(Chat.OWNER, f"ping-lost{number}")
    require(world.anna.do("releaseKeys", False), "no key was held")
    bot.start()
    bot.expect(Chat.OWNER, NO_KEY)
    bot.ping("repeated")
    require(len(bot.showing(Chat.OWNER, NO_KEY)) == 1, "it was said for each message")


def a_lost_key_in_a_group(bot: Bot, world: EncryptedWorld) -> None:
    """The message is an edit, whose new text is as unreadable as the rest."""
    room = world.room(Chat.GROUP)
    relation = {"rel_type": "m.replace", "event_id": world.anna.say(room, "a slip")}
    world.start_new_key(Chat.GROUP)
    world.anna.do("holdKeys")
    world.anna.say(room, "* mended", {"m.relates_to": relation, "m.new_content": {"msgtype": "m.text", "body": "a"}})
    require(world.anna.do("releaseKeys", False), "no key was held")
    bot.expect(Chat.GROUP, NO_KEY)
    bot.ping("regained", Chat.GROUP)


def an_altered_file(bot: Bot, world: EncryptedWorld) -> None:
    before = set(bot.workspace.glob("media/inbound/*"))
    file = world.anna.upload(b"what was meant")["file"] | {"url": world.anna.upload(b"something else")["file"]["url"]}
    world.anna.send(world.room(Chat.OWNER), {"msgtype": "m.file", "body": "altered.txt", "file": file})
    bot.expect(Chat.OWNER, "I could not fetch altered.txt")
    require(set(bot.workspace.glob("media/inbound/*")) == before, "it was kept")


def someone_comes_and_leaves(bot: Bot, world: EncryptedWorld) -> None:
    room, bert = world.room(Chat.GROUP), world.stranger
    bot.ping("without", Chat.GROUP)
    require(world.key_of(Chat.GROUP, "pong-without.") not in bert.do("sessions"), "an outsider has the key")
    world.anna.call("POST", f"rooms/{room}/invite", {"user_id": bert.id})
    bert.accept_invitation()
    bot.ping("with", Chat.GROUP)
    read = eventually(lambda: [it["content"]["body"] for it in bert.from_bot(room)], "the newcomer has no key")
    require(not any("pong-without" in it for it in read), f"the newcomer reads {read}")
    bert.call("POST", f"rooms/{room}/leave", {})
    bot.ping("left", Chat.GROUP)
    bot.ping("synced", Chat.STRANGER)
    keys = bert.do("sessions")
    require(world.key_of(Chat.GROUP, "pong-with.") in keys, "the app does not list its keys")
    require(world.key_of(Chat.GROUP, "pong-left.") not in keys, "whoever left has the key")


def all_was_encrypted_and_readable(bot: Bot, world: EncryptedWorld) -> str:
    bot.settle()
    rooms = [*world.rooms[Chat.OWNER], *world.rooms[Chat.GROUP]]
    require(not any(world.anna.on_the_wire(room, MESSAGE) for room in rooms), "a message was sent in the clear")
    wire = [event["content"] for room in rooms for event in world.anna.on_the_wire(room)]
    eventually(lambda: sum(len(world.anna.from_bot(room)) for room in rooms) == len(wire), "some cannot be read")
    # A ciphertext begins with its version and index.
    require(len({(it["session_id"], it["ciphertext"][:4]) for it in wire}) == len(wire), "an index was used twice")
    return f"{len(wire)} messages"


def a_new_phone_when_one_time_keys_have_run_out(bot: Bot, world: EncryptedWorld) -> None:
    def claim() -> Json:
        wish = {"one_time_keys": {BOT: {"PEACLAW": "signed_curve25519"}}}
        return dict(*world.stranger.call("POST", "keys/claim", wish)["one_time_keys"][BOT]["PEACLAW"].values())

    eventually(lambda: claim().get("fallback"), "there is no fallback key")
    old, anna = world.key_of(Chat.OWNER, "pong-repeated."), world.anna
    anna.close()
    anna.call("POST", "logout", {})
    anna.token = ""
    login = {"type": "m.login.password", "identifier": {"type": "m.id.user", "user": anna.id}, "password": PASSWORD}
    anna.token = anna.call("POST", "login", login)["access_token"]
    anna.open()
    bot.ping("phone")
    require(world.key_of(Chat.OWNER, "pong-phone.") != old, "the old phone has the key")
    eventually(lambda: not claim().get("fallback"), "no new one-time keys came")


def a_device_that_is_signed_out(bot: Bot, world: EncryptedWorld) -> None:
    bot.settle()
    world.admin.fetch("DELETE", f"_synapse/admin/v2/users/{BOT}/devices/PEACLAW")
    world.drop()
    listed = {"device_keys": {BOT: ["PEACLAW"]}}
    eventually(lambda: world.anna.call("POST", "keys/query", listed)["device_keys"][BOT], "its keys never came back")
    # The app learns of it by its next sync.
    time.sleep(2)
    bot.wait_until_listening()
    bot.ping("back")


def a_restored_backup(bot: Bot, world: EncryptedWorld) -> None:
    """It has no keys, so the bot becomes a new device."""
    bot.settle()
    backup = str(bot.folder / "backup.tar.gz")
    bot.cli("backup", "create", "--output", backup)
    bot.kill()
    bot.cli("backup", "restore", "--force", backup)
    world.device = "PEACLAW_"
    bot.start()
    bot.ping("anew")


def the_token_of_an_app(bot: Bot, world: EncryptedWorld) -> None:
    def keys() -> Json:
        return dict(world.anna.call("POST", "keys/query", {"device_keys": {BOT: []}}))

    bot.settle()
    bot.kill()
    before, world.login = keys(), f"access_token = '{world.bot.token}'"
    bot.start()
    world.say(Chat.OWNER, "ping-unread")
    notice = eventually(lambda: world.anna.on_the_wire(world.room(Chat.OWNER), MESSAGE), "no notice came")
    require("Give me the password" in notice[0]["content"]["body"], f"the notice: {notice}")
    require(keys() == before, "the app's keys were replaced")


with synapse() as home:
    conform(
        EncryptedWorld(home),
        *CASES,
        kills_while_keys_pass,
        a_key_that_the_server_has_deleted,
        a_late_key,
        a_lost_key,
        a_lost_key_in_a_group,
        an_altered_file,
        someone_comes_and_leaves,
        all_was_encrypted_and_readable,
        a_new_phone_when_one_time_keys_have_run_out,
        a_device_that_is_signed_out,
        a_full_disk,
        a_disk_that_takes_no_write,
        a_restored_backup,
        the_token_of_an_app,
    )
