"""A chat service as the conformance suite sees it: what people can do there, and what they are shown."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path


class Chat(Enum):
    OWNER = auto()
    STRANGER = auto()
    GROUP = auto()


@dataclass
class Shown:
    """One of the bot's messages as its reader sees it, without markup."""

    text: str
    # By label, whatever the world needs in order to press it.
    buttons: dict[str, str] = field(default_factory=dict)
    file: bytes | None = None
    # Whether the service would alert a whole room, or anyone in it, on account of the text.
    pings: bool = False


class World(ABC):
    """Has an owner, a stranger, and a group that the settings name."""

    # As session keys and `message` targets spell them.
    channel: str
    owner: str

    # Who signed its certificate, if it has TLS.
    authority: Path | None = None

    has_buttons = False
    has_files = True
    has_groups = True
    # Whether someone who has not been let in can write at all.
    has_strangers = True
    # Whether its files go to a fake HTTP server, before which the suite can put a proxy.
    uploads_by_http = False
    # Whether what is said while the bot is not connected reaches it later: after a dropped connection, and a restart.
    replays_after_drop = True
    replays_after_restart = True
    # How much a long reply has: enough for several messages.
    long_reply_words = 1500

    @abstractmethod
    def settings(self) -> str:
        """The channel's table."""

    @abstractmethod
    def say(self, chat: Chat, text: str, mention: bool = False) -> None:
        """In the group it is the owner who speaks, and `mention` calls on the bot as people there do."""

    @abstractmethod
    def shown(self, chat: Chat) -> list[Shown]:
        """All of the bot's messages there, oldest first."""

    @abstractmethod
    def drop(self) -> None:
        """Cuts the bot's connections, with no goodbye."""

    @abstractmethod
    def complaints(self) -> list[str]:
        """What the bot did that the service refuses, or that was a command of the protocol which it should not give."""

    def send_file(self, name: str, content: bytes, caption: str) -> None:
        """From the owner, in private."""
        raise NotImplementedError

    def press(self, on: Shown, label: str) -> None:
        """By the owner, in private."""
        raise NotImplementedError

    def is_ready(self) -> bool:
        """Whether the bot, which says that it is listening, is also in the group."""
        return True
