"""The one fake of Telegram: its chats, and a Bot API that refuses what the real one refuses.

It has no sockets. `telegram.py` serves it to Python's tests, and `tests/it/support/telegram.rs` runs it as a program.
"""

import itertools
import json
import re
import sys
import time
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

TOKEN = "123456789:AAsimulatedTokenForLoopbackOnly_0001"
BOT_ID, BOT_NAME = 123456789, "sim_bot"
STYLES = {"b", "strong", "i", "em", "u", "ins", "s", "strike", "del", "tg-spoiler"}
ESCAPES = {"lt": "<", "gt": ">", "amp": "&", "quot": '"'}
UPLOADS = {"senddocument", "sendphoto", "sendvoice", "sendaudio", "sendvideo"}


class Refused(Exception):
    def __init__(self, description: str, code: int = 400, **parameters: int) -> None:
        self.description, self.code, self.parameters = description, code, parameters

    def body(self) -> Json:
        body = {"ok": False, "error_code": self.code, "description": self.description}
        return {**body, "parameters": self.parameters} if self.parameters else body


class Sent:
    """One of the bot's messages, as the user sees it now. `source` has its markup, and `buttons` labels with data."""

    def __init__(self, number: int, chat: int, thread: int | None, params: Json) -> None:
        self.id, self.chat, self.thread = number, chat, thread
        self.silent = bool(params.get("disable_notification"))
        self.write(params)

    def write(self, params: Json) -> None:
        if rich := decoded(params.get("rich_message")):
            source, text = json.dumps(rich), rich_text(rich)
        else:
            source = params.get("text") or ""
            text = visible(source, params.get("parse_mode"))
        rows = (decoded(params.get("reply_markup")) or {}).get("inline_keyboard", [])
        buttons = [(button["text"], button.get("callback_data", "")) for row in rows for button in row]
        check(all(label and 1 <= len(data.encode()) <= 64 for label, data in buttons), "BUTTON_DATA_INVALID")
        self.source, self.text, self.buttons, self.at = source, text, buttons, time.monotonic()


def check(condition: object, otherwise: str) -> None:
    if not condition:
        raise Refused(f"Bad Request: {otherwise}")


def units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def decoded(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        check(escape[1] or escape[2], "can't parse entities: Unescaped bracket or ampersand")
        return ESCAPES[escape[1]] if escape[1] else chr(int(escape[2]))

    return re.sub(r"&(lt|gt|amp|quot);|&#(\d+);|[&<>]", character, text)


def may_open(name: str, attributes: str, within: list[str]) -> bool:
    def has(start: str) -> bool:
        return bool(re.fullmatch(f'{start}[^"]+"', attributes) and unescaped(attributes))

    in_code = bool({"code", "pre"} & set(within))
    if name == "code" and within[-1:] == ["pre"]:
        return not attributes or has('class="language-')
    if name in ("code", "pre"):
        return not attributes and set(within) <= {"blockquote"}
    if name == "blockquote":
        return attributes in ("", "expandable") and not within
    if name == "a":
        return has('href="') and not in_code and "a" not in within
    return name in STYLES and not attributes and not in_code


def without_tags(markup: str) -> str:
    text, entities, attribute_bytes = "", 0, 0
    within: list[str] = []
    for piece in re.split(r"(<[^<>]*>)", markup):
        if not (tag := re.fullmatch(r"<(/?)([^ <>]*) ?([^<>]*)>", piece)):
            text += unescaped(piece)
        elif tag[1]:
            check(within and within.pop() == tag[2], f"can't parse entities: Unmatched end tag {tag[2]}")
        else:
            check(may_open(tag[2], tag[3], within), f"can't parse entities: {piece} is not allowed within {within}")
            entities += within[-1:] != ["pre"]
            attribute_bytes += len(tag[3].encode())
            within.append(tag[2])
    check(not within, "can't parse entities: Can't find end tag corresponding to start tag")
    # The real service drops the formatting after the hundredth entity in silence, links included.
    check(entities <= 100 and attribute_bytes + min(len(text.encode()), 4096) <= 9500, "ENTITIES_TOO_LONG")
    return text


def visible(source: str, parse_mode: str | None) -> str:
    check(parse_mode in (None, "HTML"), "unsupported parse_mode")
    text = without_tags(source) if parse_mode else source
    check(text.strip(), "message text is empty")
    check(units(text) <= 4096, "message is too long")
    return text


def rich_text(rich: Json) -> str:
    """A block a line, and a table's cells between bars. Markup, which could name media to fetch, is not taken."""

    def words(part: Any) -> str:
        if isinstance(part, dict):
            return words(part.get("text", ""))
        return part if isinstance(part, str) else "".join(map(words, part))

    def lines(block: Json) -> list[str]:
        rows = block.get("cells", [])
        check(all(len(row) <= 20 for row in rows), "too many columns")
        inner = [line for nested in block.get("blocks", []) for line in lines(nested)]
        return [words(block), *inner, *(" | ".join(map(words, row)) for row in rows)]

    shown = lines(rich)[1:]
    text = "\n".join(filter(None, shown))
    check(0 < len(text) <= 32768 and len(shown) <= 500, "rich message is empty or too long")
    return text


def user_of(user: int) -> Json:
    name = BOT_NAME if user == BOT_ID else f"user{user}"
    return {"id": user, "is_bot": user == BOT_ID, "first_name": f"User{user}", "username": name}


def message_of(number: int, chat: int, sender: int) -> Json:
    """Negative chats are groups."""
    group = {"type": "supergroup", "title": f"Group{-chat}"}
    place = {"id": chat, **({"type": "private", "first_name": f"User{chat}"} if chat > 0 else group)}
    return {"message_id": number, "date": int(time.time()), "chat": place, "from": user_of(sender)}


def echo(sent: Sent) -> Json:
    """As it appears in a press, or in the `reply_to_message` of a reply."""
    topic = {"message_thread_id": sent.thread, "is_topic_message": True} if sent.thread else {}
    return {**message_of(sent.id, sent.chat, BOT_ID), "text": sent.text, **topic}


class BotApi:
    def __init__(self) -> None:
        self.sent: list[Sent] = []
        self.polls: list[float] = []
        # Users' messages by id, until the bot deletes them.
        self.written: dict[int, Json] = {}
        self._sizes: dict[str, int] = {}
        self._updates: list[Json] = []
        self._next_update = 700_000
        self._ids = itertools.count(1)
        self._migrated: dict[int, int] = {}
        self._webhook = ""
        self._methods: dict[str, Callable[[Json], Any]] = {
            "getme": lambda _: user_of(BOT_ID),
            "getwebhookinfo": lambda _: {
                "url": self._webhook,
                "has_custom_certificate": False,
                "pending_update_count": 0,
            },
            "setwebhook": self._set_webhook,
            "deletewebhook": self._delete_webhook,
            "setmycommands": self._set_commands,
            "deletemycommands": lambda _: None,
            "sendchataction": lambda params: check(self._chat(params), "chat not found"),
            "answercallbackquery": lambda params: check(params.get("callback_query_id"), "query ID is invalid"),
            "sendmessage": self._send,
            "sendrichmessage": self._send,
            "sendmessagedraft": lambda params: check(visible(params.get("text") or "…", params.get("parse_mode")), ""),
            "sendpoll": self._send_poll,
            "editmessagetext": self._edit,
            "editmessagereplymarkup": lambda params: echo(self._find(params)),
            "deletemessage": self._delete,
            "setmessagereaction": self._react,
            "getfile": self._get_file,
        }

    # The users' side

    def push(self, update: Json) -> None:
        self._updates.append({**update, "update_id": self._next_update})
        self._next_update += 1

    def post(self, chat: int, sender: int, fields: Json) -> int:
        """A message made of any fields, with the commands and mentions that Telegram would mark. Gives its id."""
        number, text = next(self._ids), fields.get("text") or ""
        entities = [
            {
                "type": "bot_command" if word[0][0] == "/" else "mention",
                "offset": units(text[: word.start()]),
                "length": len(word[0]),
            }
            for word in re.finditer(r"(?<!\S)[/@][A-Za-z0-9_@]*", text)
        ]
        message = {**message_of(number, chat, sender), **({"entities": entities} if entities else {}), **fields}
        self.written[number] = message
        self.push({"message": message})
        return number

    def host(self, size: int) -> Json:
        """What a message says of a file that a user has sent. The server keeps its content, by its id."""
        file_id = f"file{next(self._ids)}"
        self._sizes[file_id] = size
        return {"file_id": file_id, "file_size": size, "width": 800, "height": 600}

    def press(self, on: Json, data: str, sender: int) -> None:
        query = {"id": str(next(self._ids)), "from": user_of(sender), "chat_instance": "1", "data": data}
        self.push({"callback_query": {**query, "message": on}})

    def migrate(self, old: int, new: int) -> None:
        """Makes sends to `old` fail, naming `new`."""
        self._migrated[old] = new

    def set_webhook(self, url: str) -> None:
        self._webhook = url

    def set_next_update(self, number: int) -> None:
        """After a quiet week, Telegram goes on from a random id."""
        self._next_update = number

    def unconfirmed_updates(self) -> int:
        return len(self._updates)

    # The bot's side

    def begin_poll(self, params: Json) -> int:
        """Gives what `poll` wants, which is asked until it has updates or the time is up."""
        if self._webhook:
            hint = "use deleteWebhook to delete the webhook first"
            raise Refused(f"Conflict: can't use getUpdates method while webhook is active; {hint}", 409)
        offset = int(params.get("offset") or 0)
        check(offset >= 0, "a negative offset destroys waiting updates")
        if offset <= self._next_update + 10:  # An offset further ahead confirms nothing.
            self._updates = [update for update in self._updates if update["update_id"] >= offset]
        self.polls.append(time.monotonic())
        return len(self.polls)

    def poll(self, number: int, params: Json) -> list[Json]:
        if self._webhook:
            raise Refused("Conflict: terminated by setWebhook request", 409)
        if number != len(self.polls):
            hint = "make sure that only one bot instance is running"
            raise Refused(f"Conflict: terminated by other getUpdates request; {hint}", 409)
        return self._updates[: min(int(params.get("limit") or 100), 100)]

    def call(self, method: str, params: Json) -> Any:
        if method.lower() not in self._methods:
            raise Refused("Not Found", 404)
        return self._methods[method.lower()](params) or True

    def upload(self, method: str, params: Json, field: str, name: str, size: int) -> Json:
        """A file shows as its name."""
        check(method.lower() in UPLOADS and method.lower() == f"send{field}", "there is no file in the request")
        check(size, "file must be non-empty")
        return self._send({**params, "text": name})

    def _chat(self, params: Json) -> int:
        check(re.fullmatch(r"-?[1-9]\d*", str(params.get("chat_id"))), "chat not found")
        if new := self._migrated.get(int(params["chat_id"])):
            raise Refused("Bad Request: group chat was upgraded to a supergroup chat", migrate_to_chat_id=new)
        return int(params["chat_id"])

    def _find(self, params: Json) -> Sent:
        found = [it for it in self.sent if (it.chat, it.id) == (int(params["chat_id"]), params["message_id"])]
        check(found, "message not found")
        return found[0]

    def _send(self, params: Json) -> Json:
        chat, thread = self._chat(params), params.get("message_thread_id")
        check(thread is None or (str(thread).isdigit() and int(thread) > 1), "message thread not found")
        self.sent.append(Sent(next(self._ids), chat, thread and int(thread), params))
        return echo(self.sent[-1])

    def _send_poll(self, params: Json) -> Json:
        options = params["options"]
        check(len(options) > 1 and all("text" in it for it in options), "poll must have at least 2 option")
        return self._send({**params, "text": params["question"]})

    def _edit(self, params: Json) -> Json:
        message, new = self._find(params), Sent(0, self._chat(params), None, params)
        check((message.source, message.buttons) != (new.source, new.buttons), "message is not modified")
        message.write(params)
        return echo(message)

    def _delete(self, params: Json) -> None:
        if not self.written.pop(params["message_id"], None):
            self.sent.remove(self._find(params))

    def _react(self, params: Json) -> None:
        check(all(it.get("emoji") in ("👍", "❤", "👀") for it in params["reaction"]), "REACTION_INVALID")

    def _get_file(self, params: Json) -> Json:
        check(params["file_id"] in self._sizes, "invalid file_id")
        return {"file_path": f"files/{params['file_id']}"}

    def _set_commands(self, params: Json) -> None:
        commands = decoded(params["commands"])
        valid = (re.fullmatch(r"[a-z0-9_]{1,32}", c["command"]) and 3 <= len(c["description"]) <= 256 for c in commands)
        check(len(commands) <= 100 and all(valid), "BOT_COMMAND_INVALID")

    def _set_webhook(self, params: Json) -> None:
        check(params["url"].startswith("https://"), "bad webhook: An HTTPS URL must be provided")
        self._webhook = params["url"]

    def _delete_webhook(self, params: Json) -> None:
        self._webhook = ""
        if params.get("drop_pending_updates"):
            self._updates.clear()


def serve_lines() -> None:
    """Each line names a method of `BotApi` and its arguments. The answer also says how the chats changed."""
    api = BotApi()
    known: dict[int, float] = {}
    for line in sys.stdin.buffer:
        name, *arguments = json.loads(line)
        try:
            body = {"ok": True, "result": getattr(api, name)(*arguments)}
        except Refused as refusal:
            body = refusal.body()
        except (LookupError, TypeError, ValueError) as error:
            body = Refused(f"Bad Request: {error!r}").body()
        changed = [{**vars(it), "json": echo(it)} for it in api.sent if known.get(it.id) != it.at]
        before, known = known, {it.id: it.at for it in api.sent}
        print(json.dumps({"body": body, "changed": changed, "deleted": list(before.keys() - known.keys())}), flush=True)


if __name__ == "__main__":
    serve_lines()
