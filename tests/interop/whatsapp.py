"""The fake of WhatsApp's Agent Platform against the client `whagent`, then peaclaw against it at the real limits."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any

from fake_whatsapp import CALLS, CREATOR, KEY, LARGEST, MEDIA_TYPES, OPUS, STRANGER, Refusal, WhatsAppWorld, rate_limits
from harness import ok
from suite import Bot, eventually
from world import Chat

from rig import require, scratch

# By name, so that the type checker does not need it installed.
whagent, limits = import_module("whagent"), import_module("whagent.limits")


def connect(world: WhatsAppWorld, key: str = KEY) -> Any:
    """With its own checks off, so that it is the fake that refuses."""
    return whagent.Client(key, base_url=world.root, max_retries=0, rate_limit=False, validate=False)


def raises(error: str, call: Any, *arguments: object, **options: object) -> None:
    try:
        call(*arguments, **options)
    except whagent.APIError as raised:
        return require(type(raised).__name__ == error, f"{raised!r} is no {error}")
    require(False, f"there was no {error}")


def the_same_limits() -> None:
    kinds = {name: kind for kind, names in MEDIA_TYPES.items() for name in names}
    require(kinds == limits.MIME_CATEGORY | {"application/octet-stream": "document"}, "the media types differ")
    require(all(limits.size_limit_for(name) == LARGEST[kind] for name, kind in kinds.items()), "the sizes differ")
    theirs = [limits.RATE_LIMITS[name] for name in ("messages", "statuses", "media:post", "media:get", "updates")]
    require(theirs == list(CALLS.values()), "the rates differ")
    ok("the fake has whagent's media types, sizes and rates")


def a_conversation() -> None:
    world, content = WhatsAppWorld(is_quick=False), os.urandom(10_000)
    client, platform = connect(world), world.platform
    require(client.get_updates(offset=0, timeout=0) is None, "an empty poll gave something")
    world.say(Chat.OWNER, "größer 🙂")
    world.send_file("in.bin", content, "a caption")
    platform.attach("audio", "audio/ogg; codecs=opus", OPUS, voice=True)
    update = client.get_updates(offset=0)
    text, file, note = update.messages
    require((text.text, text.profile_name, client.recipient) == ("größer 🙂", "Zoë", CREATOR), str(text))
    require((file.media.filename, file.caption, note.media.voice) == ("in.bin", "a caption", True), str(update))
    require(client.download_media(file.media_id) == content and client.send_typing(text.id), "a call failed")
    answer = client.reply(text, "*Tea?*")
    client.send_document(file=content, mime_type="application/octet-stream", filename="out.bin")
    client.send_audio(file=OPUS, mime_type="audio/ogg")
    shown = [it.file or it.text for it in world.shown(Chat.OWNER)]
    require(shown == ["Tea?", content, OPUS], f"the fake shows {shown}")
    platform.write("reaction", {"message_id": answer.message_id, "emoji": "👍"})
    platform.write("text", {"body": "yes"}, quoting=answer.message_id)
    update = client.get_updates(offset=update.next_offset)
    reaction, reply = update.messages
    require(reaction.reaction.emoji == "👍" and reply.context.from_agent and update.statuses[1].read, str(update))
    require(not world.complaints(), f"the fake complains of {world.complaints()}")
    ok("whagent gets text, a file, a voice note, a reaction, a quote and receipts, and sends text and files")


def the_same_errors() -> None:
    world = WhatsAppWorld(is_quick=False)
    client, platform = connect(world), world.platform
    raises("InvalidRequestError", connect(world, "wrong").get_updates)
    raises("ForbiddenError", client.send_text, STRANGER, "hello")
    raises("InvalidRequestError", client.send_text, CREATOR, "x" * 4097)
    raises("MediaUploadError", client.upload_media, b"GIF89", mime_type="image/gif")
    raises("MediaNotFoundError", client.download_url, f"{world.root}/media/404/content")
    platform.failures += [Refusal(503, 131016, ""), Refusal(500, 2, "")]
    raises("NotDeliveredError", client.send_text, CREATOR, "hello")
    raises("ServerError", client.send_text, CREATOR, "hello")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(raises, "PollReplacedError", connect(world).get_updates)
        eventually(lambda: platform.polls, "the first poll never came")
        client.get_updates(timeout=0)
        first.result()
    for _ in range(12 - len(platform.calls["POST messages"])):
        client.send_text(CREATOR, "hello")
    raises("RateLimitError", client.send_text, CREATOR, "the thirteenth")
    ok("whagent knows each of the fake's errors")


def a_real_minute() -> None:
    world = WhatsAppWorld(is_quick=False)
    with scratch() as folder:
        bot = Bot(sys.argv[1], world, folder)
        try:
            bot.start()
            rate_limits(bot, world)
        finally:
            bot.kill()
    ok("with default settings, an answer in 14 parts arrives whole and no call is refused")


the_same_limits()
a_conversation()
the_same_errors()
a_real_minute()
