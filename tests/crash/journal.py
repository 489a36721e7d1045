"""What the daemon has acknowledged and which workers ran, in a file that no crash touches."""

import json
from dataclasses import dataclass, field


@dataclass
class Promised:
    """All that is known of one request."""

    name: str
    secret: str = ""  # a word that is in all of its text, and nowhere else
    request: dict = field(default_factory=dict)
    caller: dict = field(default_factory=dict)
    output: list[str] = field(default_factory=list)  # what its worker prints, given the time
    task_id: str | None = None
    starts: int = 0
    documents: dict[str, str] = field(default_factory=dict)  # id: SHA-256
    excerpts: dict[str, str] = field(default_factory=dict)  # record id: text
    outcome: dict | None = None
    forget_was_sent: bool = False
    is_forgotten: bool = False
    is_erased: bool = False

    def take(self, kind, facts):
        match kind:
            case "ran":
                self.starts += 1
            case "events" | "snapshot" | "sealed":
                self.documents |= facts
            case "retained":
                self.excerpts |= facts
            case _:
                vars(self).update(facts)


class Journal:
    """A line is one write, so that workers can append too, and a trace shows when it was made."""

    def __init__(self, path):
        self.path = path

    def write(self, kind, name, facts):
        with self.path.open("ab", buffering=0) as file:
            file.write(f"{line(kind, name, facts)}\n".encode())

    def promises(self):
        found = {}
        for kind, name, facts in map(json.loads, self.path.read_bytes().splitlines()):
            found.setdefault(name, Promised(name)).take(kind, facts)
        return list(found.values())


def line(kind, name, facts):
    return json.dumps([kind, name, facts])


def kind_of(written):
    return json.loads(written)[0]


def outcome_of(card):
    kept = ("status", "stopReason", "errorCode", "resultDocumentId", "transcriptDocumentId")
    return {key: card[key] for key in kept} | {"capture": card["capture"]}
