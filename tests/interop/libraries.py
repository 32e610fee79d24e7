"""The fakes of Discord, Slack and Feishu, each against its service's well-known client library.

peaclaw takes no part. If a library is at home with a fake, then what passes against the fake speaks the real protocol.
"""

import asyncio
import io
import json
import os
import threading
from importlib import import_module
from queue import Queue
from typing import Any

import fake_discord
import fake_feishu
import fake_slack
from apps import AppWorld
from harness import ok
from suite import eventually
from world import Chat

from rig import PATIENCE, require

# By name, so that the type checker needs none of them installed.
discord, lark, slack = map(import_module, ("discord", "lark_oapi", "slack_sdk"))

CONTENT = os.urandom(10_000)
# Long enough for Feishu's fragments.
WORDS = "hello <b> & 长 " * 120 + "end"


def converse(world: AppWorld, heard: Queue[object]) -> None:
    """The library's bot answers words with "Tea?", a button and a file. It puts all that it gets in `heard`."""

    def expect(wanted: object) -> None:
        got = heard.get(timeout=PATIENCE)
        require(got == wanted, f"{world.channel}'s library got {str(got)[:200]}; complaints: {world.complaints()}")

    world.say(Chat.OWNER, WORDS)
    expect(WORDS)
    eventually(lambda: any(it.file == CONTENT for it in world.shown(Chat.OWNER)), f"no file: {world.complaints()}")
    world.press(next(it for it in world.shown(Chat.OWNER) if it.text == "Tea?"), "Yes")
    expect("pressed yes")
    world.send_file("in.bin", CONTENT[::-1], "")
    expect(CONTENT[::-1])
    require(not world.complaints(), f"the fake complains of {world.complaints()}")
    ok(f"{world.channel}: the library connects, gets a message, a press and a file, and sends text and a file")


def discord_py() -> None:
    world, heard = fake_discord.DiscordWorld(), Queue[object]()
    discord.http.Route.BASE = f"{world.keys['api_root']}/v10"
    discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = import_module("yarl").URL(world.service.gateway)
    client = discord.Client(intents=discord.Intents(guilds=True, messages=True, message_content=True))

    async def on_message(message: Any) -> None:
        if message.attachments:
            heard.put(await message.attachments[0].read())
        elif not message.author.bot:
            heard.put(message.content)
            view = discord.ui.View().add_item(discord.ui.Button(label="Yes", custom_id="yes"))
            room = await message.author.create_dm()
            await room.send("Tea?", view=view)
            await room.send(file=discord.File(io.BytesIO(CONTENT), "out.bin"))

    async def on_interaction(interaction: Any) -> None:
        await interaction.response.defer()
        heard.put(f"pressed {interaction.data['custom_id']}")

    client.event(on_message)
    client.event(on_interaction)
    threading.Thread(target=client.run, args=[fake_discord.TOKEN], kwargs={"log_level": 30}, daemon=True).start()
    eventually(client.is_ready, "discord.py never got ready")
    converse(world, heard)
    require(world.next_login({"op": 7, "d": None}) == "resume", "discord.py could not resume")
    ok("discord: the library resumes its session")


def slack_sdk() -> None:
    world, heard = fake_slack.SlackWorld(), Queue[object]()
    web = slack.WebClient(fake_slack.BOT_TOKEN, base_url=f"{world.keys['api_root']}/")
    client = import_module("slack_sdk.socket_mode").SocketModeClient(fake_slack.APP_TOKEN, web_client=web)
    models = import_module("slack_sdk.models.blocks")

    def listen(_: object, request: Any) -> None:
        client.send_socket_mode_response({"envelope_id": request.envelope_id})
        event = request.payload.get("event", {})
        if request.type == "interactive":
            heard.put(f"pressed {request.payload['actions'][0]['value']}")
        elif "files" in event:
            # The library has no call for this.
            key = {"Authorization": f"Bearer {web.token}"}
            heard.put(import_module("requests").get(event["files"][0]["url_private"], headers=key).content)
        elif "bot_id" not in event:
            heard.put(import_module("html").unescape(event["text"]))
            room = web.conversations_open(users=event["user"])["channel"]["id"]
            section = models.RichTextSectionElement(elements=[models.RichTextElementParts.Text(text="Tea?")])
            button = models.ButtonElement(text="Yes", value="yes")
            blocks = [models.RichTextBlock(elements=[section]), models.ActionsBlock(elements=[button])]
            web.chat_postMessage(channel=room, text="Tea?", blocks=blocks)
            web.files_upload_v2(channel=room, content=CONTENT, filename="out.bin")

    client.socket_mode_request_listeners.append(listen)
    client.connect()
    converse(world, heard)
    eventually(lambda: not world.service.unacknowledged, "the fake missed an acknowledgement")
    old = world.service.sockets[-1]
    old.send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))
    eventually(lambda: set(world.service.sockets) - {old}, "slack_sdk did not refresh its connection")
    ok("slack: the library's acknowledgements count, and it refreshes its connection")
    client.close()


def lark_oapi() -> None:
    world, heard = fake_feishu.FeishuWorld(), Queue[object]()
    app, secret, domain, im = fake_feishu.APP, fake_feishu.SECRET, world.keys["domain"], lark.im.v1
    api = lark.Client.builder().app_id(app).app_secret(secret).domain(domain).build().im.v1

    def send(to: str, kind: str, content: object) -> None:
        body = im.CreateMessageRequestBody.builder().receive_id(to).msg_type(kind).content(json.dumps(content))
        request = im.CreateMessageRequest.builder().receive_id_type("open_id").request_body(body.uuid(kind).build())
        require(api.message.create(request.build()).data.message_id, "the answer has no id")

    def on_message(data: Any) -> None:
        message, sender = data.event.message, data.event.sender.sender_id.open_id
        content = json.loads(message.content)
        if message.message_type == "file":
            request = im.GetMessageResourceRequest.builder().message_id(message.message_id).type("file")
            heard.put(api.message_resource.get(request.file_key(content["file_key"]).build()).file.read())
        elif content["text"]:
            heard.put(content["text"])
            send(sender, "text", {"text": "Tea?"})
            button = {"tag": "button", "text": {"tag": "plain_text", "content": "Yes"}, "value": {"data": "yes"}}
            send(sender, "interactive", {"elements": [{"tag": "action", "actions": [button]}]})
            file = im.CreateFileRequestBody.builder().file_type("stream").file_name("out.bin").file(io.BytesIO(CONTENT))
            uploaded = api.file.create(im.CreateFileRequest.builder().request_body(file.build()).build())
            send(sender, "file", {"file_key": uploaded.data.file_key})

    def on_press(data: Any) -> None:
        heard.put(f"pressed {data.event.action.value['data']}")

    handler = lark.EventDispatcherHandler.builder("", "").register_p2_im_message_receive_v1(on_message)
    handler = handler.register_p2_card_action_trigger(on_press).build()
    client = lark.ws.Client(app, secret, log_level=lark.LogLevel.WARNING, event_handler=handler, domain=domain)

    def run() -> None:
        asyncio.set_event_loop(lark.ws.client.loop)
        client.start()

    threading.Thread(target=run, daemon=True).start()
    eventually(lambda: world.service.pings, "lark-oapi never pinged")
    converse(world, heard)
    eventually(lambda: not world.service.unacknowledged, "the fake missed a receipt")
    ok("feishu: the library joins fragments, and its pings and receipts count")


if __name__ == "__main__":
    discord_py()
    slack_sdk()
    lark_oapi()
