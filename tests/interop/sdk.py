"""OpenAI's Python SDK, on both chat endpoints."""

import base64
import json

import openai
from harness import ADDRESS, KEY, Assistant, has, ok, with_port

from rig import require

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def check_chat(client: openai.OpenAI, bot: Assistant) -> None:
    create = client.chat.completions.create
    whole = create(model="peaclaw", user="anna", messages=[{"role": "user", "content": "run-a"}])
    has(whole.choices[0].message.content or "", "pong-a", "ran")
    spent = sum(request.size // 4 for request in bot.model.requests)
    require(whole.usage and whole.usage.prompt_tokens == spent, f"{whole.usage} is not {spent}")
    with client.chat.completions.stream(
        model="openclaw",
        user="anna",
        messages=[{"role": "user", "content": "ping-b"}],
        stream_options={"include_usage": True},
    ) as stream:
        final = stream.get_final_completion()
    require(final.choices[0].message.content == "pong-b." and final.usage, f"the stream gave {final}")
    has(json.dumps(bot.model.requests[-1].body), "run-a")
    url = f"data:image/png;base64,{PNG}"
    create(model="peaclaw", messages=[{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}])
    has(json.dumps(bot.model.requests[-1].body), url)
    ok("chat.completions: whole, streamed, with usage, a lasting session and a picture")


def check_responses(client: openai.OpenAI, bot: Assistant) -> None:
    first = client.responses.create(model="peaclaw", input="ping-c", instructions="Be brief.")
    require(first.output_text == "pong-c." and first.usage and first.usage.output_tokens == 2, f"it gave {first}")
    with client.responses.stream(model="peaclaw", input="run-d", previous_response_id=first.id) as stream:
        pieces = [event.delta for event in stream if event.type == "response.output_text.delta"]
        require("".join(pieces) == stream.get_final_response().output_text, f"the pieces were {pieces}")
    has("".join(pieces), "pong-d", "ran")
    has(json.dumps(bot.model.requests[-1].body), "Be brief.", "pong-c")
    data = base64.b64encode(b"peas").decode()
    client.responses.create(
        model="peaclaw",
        input=[{"role": "user", "content": [{"type": "input_file", "filename": "list.txt", "file_data": data}]}],
    )
    require(next(bot.workspace.glob("media/inbound/list-*")).read_text() == "peas", "the file differs")
    ok("responses: whole, streamed, continued and with a file")


def main() -> None:
    with with_port() as bot:
        client = openai.OpenAI(base_url=f"http://{ADDRESS}/v1", api_key=KEY)
        has(" ".join(model.id for model in client.models.list()), "peaclaw openclaw")
        require(client.models.retrieve("openclaw/default").id == "openclaw/default", "no such model")
        check_chat(client, bot)
        check_responses(client, bot)
        try:
            client.with_options(api_key="wrong").models.list()
            require(False, "a wrong key was taken")
        except openai.AuthenticationError:
            ok("models, and a wrong key")


if __name__ == "__main__":
    main()
