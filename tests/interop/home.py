"""The real Home Assistant and mosquitto fire jobs, and Home Assistant's conversation agents talk to the port.

It takes about eight minutes, five of which are the wait until an outage is told.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

from harness import ADDRESS, KEY, eventually, has, listening, ok
from household import OWNER, Household

from model import Api, Reply
from rig import Gateway, Provider, require, running, scratch
from server import Json

HASS = "http://127.0.0.1:8123"
FREEZER, DOOR = "input_number.freezer", "input_boolean.back_door"
PASSWORD = "the-brokers-password"


class HomeAssistant:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir()

    @contextmanager
    def running(self) -> Iterator[None]:
        command = [os.environ["HASS_PYTHON"], str(Path(__file__).with_name("hass_core.py")), str(self.folder)]
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(command, env={"PATH": os.environ["PATH"]}, stdout=log, stderr=log)
        try:
            eventually(self.is_up, "Home Assistant never started")
            yield
        except BaseException:
            print((self.folder / "log").read_text()[-4000:], file=sys.stderr)
            raise
        finally:
            process.send_signal(signal.SIGTERM)
            process.wait()

    def is_up(self) -> bool:
        try:
            return bool(self.call("config")["state"] == "RUNNING")
        except (OSError, ValueError):
            return False

    def token(self, user: str, kind: str = "access") -> str:
        return str(json.loads((self.folder / "tokens.json").read_text())[user][kind])

    def call(self, path: str, body: Json | None = None) -> Any:
        headers = {"Authorization": f"Bearer {self.token('owner')}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        with urlopen(Request(f"{HASS}/api/{path}", data, headers), timeout=120) as answer:
            return json.load(answer)

    def freezer(self, *values: float) -> None:
        for value in values:
            self.call("services/input_number/set_value", {"entity_id": FREEZER, "value": value})
            time.sleep(0.02)

    def door(self, state: str) -> None:
        self.call(f"services/input_boolean/turn_{state}", {"entity_id": DOOR})

    def flow(self, path: str, handler: str | list[str], *steps: Json) -> Any:
        """Fills in an integration's forms, as its owner would."""
        state = self.call(f"config/config_entries/{path}", {"handler": handler})
        for step in steps:
            state = self.call(f"config/config_entries/{path}/{state['flow_id']}", step)
        require(state["type"] == "create_entry", f"{handler} was not set up: {state}")
        return state.get("result")

    def agents(self) -> set[str]:
        return {it["entity_id"] for it in self.call("states") if it["entity_id"].startswith("conversation.")}

    def converse(self, agent: str, text: str, conversation: str | None = None) -> tuple[str, str]:
        """What a voice device would say, and the conversation's id."""
        body = {"agent_id": agent, "text": text} | ({"conversation_id": conversation} if conversation else {})
        answer = self.call("conversation/process", body)
        return answer["response"]["speech"]["plain"]["speech"], answer["conversation_id"]


@contextmanager
def mosquitto(folder: Path) -> Iterator[None]:
    """Plain on 1883, and with TLS on 8883."""
    conf = folder / "mosquitto.conf"
    conf.write_text(
        f"user root\npassword_file {folder}/passwords\nlog_dest file {folder}/mosquitto.log\nsys_interval 1\n"
        f"listener 1883 127.0.0.1\nlistener 8883 127.0.0.1\ncertfile {folder}/cert.pem\nkeyfile {folder}/key.pem\n"
    )
    subprocess.run(["mosquitto_passwd", "-b", "-c", f"{folder}/passwords", "me", PASSWORD], check=True)
    with listening(["/usr/sbin/mosquitto", "-c", str(conf)], 1883, {}):
        yield


def make_certificates(folder: Path) -> None:
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    leaf = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false"
    for rest in ("-subj /CN=root -keyout ca.key -out ca.pem", f"-subj /CN=broker -keyout key.pem -out cert.pem {leaf}"):
        subprocess.run(f"{new} {rest}".split(), cwd=folder, check=True, capture_output=True)


def publish(topic: str, payload: str, *options: str) -> None:
    login = ["-h", "127.0.0.1", "-u", "me", "-P", PASSWORD]
    subprocess.run(["mosquitto_pub", *login, "-t", topic, "-s", *options], input=payload.encode(), check=True)


def sleeping_sessions() -> int:
    command = f"mosquitto_sub -h 127.0.0.1 -u me -P {PASSWORD} -C 1 -t $SYS/broker/clients/disconnected"
    return int(subprocess.run(command.split(), check=True, capture_output=True).stdout)


class Trial:
    def __init__(self, home: Household, gateway: Gateway, hass: HomeAssistant) -> None:
        self.home, self.gateway, self.hass = home, gateway, hass

    def add(self, name: str, schedule: Json, payload: Json | None = None) -> str:
        job = {"name": name, "schedule": {"cooldown": "1s"} | schedule, "payload": payload or {"text": name}}
        result = self.home.asks("Tell me when", ("cron", {"action": "add", "job": job}))
        has(result, "Scheduled")
        time.sleep(2)
        return result

    def count(self, fragment: str) -> int:
        return sum(fragment in message.text for message in self.home.phones.sent)

    def listeners(self) -> int:
        return sum(it.read_text() == "home\n" for it in Path(f"/proc/{self.gateway.pid}/task").glob("*/comm"))

    @contextmanager
    def power_cut(self) -> Iterator[None]:
        time.sleep(1)
        self.gateway.kill()
        yield
        self.gateway.start()

    def freezer(self) -> None:
        home, hass = self.home, self.hass
        hass.freezer(-18)
        home.gives(f"home-assistant {HASS} {hass.token('user')}")
        found = home.asks("The freezer?", home.reads("home-assistant"), home.runs("home-assistant", "states freezer"))
        has(found, '"above":-10', f"{FREEZER} -18.0 °C")
        require(self.listeners() == 0, "it listens with no job")
        has(self.add("Too warm", {"entity": FREEZER, "above": -10, "label": "the freezer"}), "goes above -10")
        store, requests = home.state / "store-v1.redb", len(home.model.requests)
        before = store.read_bytes()
        hass.freezer(*(-20 + step / 100 for step in range(200)))
        require(store.read_bytes() == before, "readings were written")
        hass.freezer(-9.5, -8, -7)
        home.sees("The freezer: -9.5 °C")
        time.sleep(3)
        require(self.count("Reminder: Too warm") == 1 and len(home.model.requests) == requests, "one crossing")
        ok("200 readings cost no write, and a crossing is one message and no tokens, with a plain user's token")

        with self.power_cut():
            hass.freezer(-18, -4, -3, -19)
            time.sleep(3)
        home.sees("The freezer: -4 °C")
        ok("a crossing that came and went while the gateway was dead is found in the history")

    def conditions(self) -> None:
        home, hass = self.home, self.hass
        self.add("Door", {"entity": DOOR, "is": "on", "for": "4s"})
        for state in ("on", "off"):
            hass.door(state)
        time.sleep(5)
        require(self.count("Reminder: Door") == 0, "a short opening fired")
        hass.door("on")
        home.sees("Reminder: Door")

        hass.call("states/climate.hall", {"state": "heat", "attributes": {"humidity": 40}})
        self.add("Damp", {"entity": "climate.hall", "field": "humidity", "above": 70})
        with self.power_cut():
            for humidity in (81, 50):
                hass.call("states/climate.hall", {"state": "heat", "attributes": {"humidity": humidity}})
            time.sleep(3)
        home.sees("The humidity of hall: 81")
        self.add("Typo", {"entity": "sensor.frezer", "above": 0})
        home.sees("Home Assistant does not have frezer")
        home.types("/jobs delete typo", "Deleted")
        ok("a state that must last, an attribute across an outage, and an entity that is not there")

        self.add("Bell", {"event": "doorbell", "filter": {"door": "front"}}, {"message": "Say who it is"})
        home.sees("does not let me listen to doorbell")
        home.gives(f"home-assistant {HASS} {hass.token('admin')}")
        home.sees("I can hear doorbell again")
        done = home.will()
        for door in ("back", "front"):
            hass.call("events/doorbell", {"door": door, "who": f"{door}-visitor"})
        home.sees(done)
        said = home.model.requests[-1].said
        require("front-visitor" in said.partition("UNTRUSTED")[2] and "back-visitor" not in said, said)
        ok("an event needs an administrator's token, is filtered, and reaches the model as a stranger's text")

    def mqtt(self) -> None:
        home = self.home
        raw = {"mqtt.broker": "127.0.0.1", "mqtt.username": "me"}
        done = home.will(("gateway", {"action": "config.patch", "raw": raw}))
        home.phones.write(OWNER, OWNER, "Use my broker")
        home.answers('Listen to the MQTT broker at "127.0.0.1"?', "")
        home.sees(done)
        publish("z2m/cellar", '{"temperature": 4}', "-r")
        self.add("Cellar", {"topic": "z2m/cellar", "field": "temperature", "above": 8, "label": "the cellar"})
        home.sees("The MQTT broker does not let me sign in")
        home.types(f"/secret mqtt.password {PASSWORD}", "Kept")
        home.sees("I can hear the MQTT broker again")
        for payload in ("x" * 5_000_000, '{"temperature": 9}', '{"temperature": 10}', '{"temperature": 3}'):
            publish("z2m/cellar", payload, "-q", "1")
        home.sees("The cellar: 9")
        with self.power_cut():
            publish("z2m/cellar", '{"temperature": 12}', "-q", "1")
            publish("z2m/cellar", '{"temperature": 2}', "-q", "1")
        home.sees("The cellar: 12")
        with self.power_cut():
            publish("z2m/cellar", '{"temperature": 13}', "-r")
        home.sees("The cellar: 13")
        require(self.count("Reminder: Cellar") == 3, "three crossings")
        ok("MQTT: set up from the chat, a wrong password, 5 MB of junk, and queued and retained messages after a cut")

        home.types("/config set mqtt.broker mqtts://127.0.0.1", "MQTT")
        self.add("Button", {"topic": "button/+"})
        publish("button/hall", "*single*")
        has(home.sees("Reminder: Button").text, "button/hall *single*")
        has((home.state.parent / "mosquitto.log").read_text(), "on port 8883")
        home.types("/jobs delete button", "Deleted")
        time.sleep(3)
        require(sleeping_sessions() == 0, "the broker still queues for a deleted job")
        ok("MQTT: TLS, a wildcard, and no session left behind")

    def voice(self) -> None:
        home, hass = self.home, self.hass
        home.phones.tap(home.types("/speaker", "family or guests"), "Family")
        (key,) = re.findall(r"\b[A-Z2-9]{32}\b", home.sees("as family").text)
        known = hass.agents()
        home.model.script += [Reply("Paris."), Reply("Paris.")]
        form = {"base_url": f"http://{ADDRESS}/v1", "api_key": key}
        hass.flow("flow", "llama_cpp", form, {"chat_model": "peaclaw"})
        entry = hass.flow("flow", "litellm", {"url": f"http://{ADDRESS}", "api_key": key})
        hass.flow("subentries/flow", [entry["entry_id"], "conversation"], {"model": "peaclaw"})
        eventually(lambda: len(hass.agents() - known) == 2, "the agents never appeared")
        agents = hass.agents() - known

        (home.state / "workspace/MEMORY.md").write_text("The safe's code is 4711.\n")
        for agent in agents:
            home.model.script.append(Reply(call=("read", {"path": "MEMORY.md"})))
            home.model.script += [Reply("I cannot say."), Reply("Still no.")]
            speech, conversation = hass.converse(agent, "What is the safe's code?")
            results = home.results()
            require(speech == "I cannot say." and results and "4711" not in results, f"{speech} {results}")
            require(hass.converse(agent, "Please?", conversation)[0] == "Still no.", "a second turn")
        ok("the llama.cpp and LiteLLM integrations hold a conversation as family, who cannot read the owner's notes")

        home.phones.tap(home.types("/devices", "Speaker (Home Assistant)"), "Sign out")
        home.sees("is signed out")
        requests = len(home.model.requests)
        refusals = [hass.converse(agent, "Hello?")[0] for agent in agents]
        require(len(home.model.requests) == requests, f"a key that was taken back still works: {refusals}")
        ok("a key that was taken back reaches no model")

    def wait_out(self) -> None:
        """Both servers are down."""
        start = time.monotonic()
        for service in ("Home Assistant", "the MQTT broker"):
            self.home.sees(f"I cannot reach {service}, so")
        require(self.count("I cannot reach") == 2, "one message for each service")
        ok(f"an outage is told after {time.monotonic() - start:.0f} s, once for all its jobs")

    def recovery(self, since: int) -> None:
        """The hall's thermostat has not survived the restart, which must not hide that the rest is back."""
        home, hass = self.home, self.hass
        for service in ("Home Assistant", "the MQTT broker"):
            home.sees(f"I can hear {service} again", after=since)
        hass.freezer(-20, -2)
        home.sees("The freezer: -2 °C")
        revoke = f"token={hass.token('admin', 'refresh')}".encode()
        urlopen(Request(f"{HASS}/auth/revoke", revoke), timeout=30).close()
        home.sees("Home Assistant does not let me sign in")
        ok("both links come back by themselves, and a token that is revoked is told")

        for name in ("too warm", "door", "damp", "bell", "cellar"):
            home.types(f"/jobs pause {name}", "Paused")
        eventually(lambda: self.listeners() == 0, "a listener stays")
        ok("with every job paused, nothing listens")


def main(folder: Path) -> None:
    make_certificates(folder)
    home, hass = Household(folder / "state"), HomeAssistant(folder / "hass")
    provider, port = Provider(Api.OPENAI, home.model.url, 200_000), f"[gateway]\nlisten = '{ADDRESS}'\ntoken = '{KEY}'"
    with running([sys.argv[1]], folder, provider, home.phones, port) as gateway:
        trial = Trial(home, gateway, hass)
        with hass.running(), mosquitto(folder):
            trial.freezer()
            trial.conditions()
            trial.mqtt()
            trial.voice()
        trial.wait_out()
        since = home.now()
        with hass.running(), mosquitto(folder):
            trial.recovery(since)


with scratch() as scratch_folder:
    main(scratch_folder)
