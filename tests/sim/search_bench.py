"""Measures memory search beside SQLite FTS5 on the same passages, and fails if it misses a budget."""

import argparse
import json
import os
import re
import socket
import sqlite3
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import search_corpus
from rig import PATIENCE, environment, require, scratch
from search_corpus import Corpus
from usage import Usage

MB = 1000 * 1000
HITS = 6
PASSAGES_A_FILE = 10
# Time and memory are held to their budgets at this size.
BUDGET_SIZE = 10_000
BUDGET_BYTES = 10 * MB
QUERY = f"SELECT rowid, body FROM notes WHERE notes MATCH ? ORDER BY rank LIMIT {HITS}"
WORDS = Path(__file__).parents[2] / "src/memory/words.rs"

Search = Callable[[str], list[int]]


@dataclass
class Run:
    output: str
    seconds: float
    peak: int


def timed(command: Sequence[str | Path], folder: Path) -> Run:
    """GNU time takes the peak, since a child of this large process would report ours."""
    start = time.perf_counter()
    done = subprocess.run(
        ["time", "--format=%M", *command], env=environment(folder), cwd=folder, capture_output=True, text=True
    )
    seconds = time.perf_counter() - start
    require(done.returncode == 0, done.stderr)
    return Run(done.stdout, seconds, 1024 * int(done.stderr.split()[-1]))


class Peaclaw:
    def __init__(self, binary: Path, folder: Path, passages: list[str]) -> None:
        self.folder = folder
        self.command = [str(binary.resolve()), "--config", str(folder / "peaclaw.toml")]
        self.configure("")
        self.run("memory", "index")
        self.notes = folder / "state/workspace/memory"
        self.notes.mkdir()
        for start in range(0, len(passages), PASSAGES_A_FILE):
            # An empty heading makes each passage one chunk, and adds no word to it.
            text = "".join(f"##\n{passage}\n" for passage in passages[start : start + PASSAGES_A_FILE])
            (self.notes / f"n{start}.md").write_text(text)

    def configure(self, extra: str) -> None:
        (self.folder / "peaclaw.toml").write_text(f"state_dir = {json.dumps(str(self.folder / 'state'))}\n{extra}")
        (self.folder / "peaclaw.toml").chmod(0o600)

    def run(self, *arguments: str) -> Run:
        return timed([*self.command, *arguments], self.folder)

    @contextmanager
    def gateway(self) -> Iterator[int]:
        with subprocess.Popen([*self.command, "--log-level=error", "run"], env=environment(self.folder)) as process:
            try:
                deadline = time.monotonic() + PATIENCE
                while not (self.folder / "state/control.sock").exists():
                    require(process.poll() is None and time.monotonic() < deadline, "the gateway did not start")
                    time.sleep(0.05)
                yield process.pid
            finally:
                process.terminate()

    def search(self, question: str) -> list[int]:
        """Asks the running gateway as the command does."""
        body = json.dumps({"request": {"memory": {"search": [question, HITS]}}, "json": True}).encode()
        with socket.socket(socket.AF_UNIX) as link:
            link.connect(str(self.folder / "state/control.sock"))
            link.sendall(b"POST /control HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
            event = json.loads(link.makefile("rb").read().partition(b"\r\n\r\n")[2].splitlines()[0])
        require("answer" in event, f"the search said {event}")
        return [int(Path(hit["path"]).stem[1:]) + hit["startLine"] // 2 for hit in json.loads(event["answer"])]


def match(question: str, filler: frozenset[str] = frozenset()) -> str:
    words = list(dict.fromkeys(re.findall(r"[^\W_]+", question.lower())))
    return " OR ".join(f'"{word}"' for word in [word for word in words if word not in filler] or words)


@dataclass
class Score:
    found: float
    reciprocal_rank: float
    milliseconds: list[float]

    def __str__(self) -> str:
        median, slow = statistics.median(self.milliseconds), statistics.quantiles(self.milliseconds, n=20)[-1]
        return (
            f"recall@{HITS} {self.found:.3f}  MRR {self.reciprocal_rank:.3f}  median {median:.1f} ms  p95 {slow:.1f} ms"
        )


def score(corpus: Corpus, searches: dict[str, Search]) -> dict[str, Score]:
    """The contestants take each question in turn, so that they meet the same load."""
    scores = {name: Score(0, 0, []) for name in searches}
    for question in corpus.questions:
        for name, search in searches.items():
            start = time.perf_counter()
            hits = search(question.text)
            scores[name].milliseconds.append(1000 * (time.perf_counter() - start))
            if rank := next((rank for rank, hit in enumerate(hits, 1) if hit in question.answers), None):
                scores[name].found += 1 / len(corpus.questions)
                scores[name].reciprocal_rank += 1 / rank / len(corpus.questions)
    for name, result in scores.items():
        print(f"  {name:32} {result}", flush=True)
    return scores


def summarise(name: str, runs: list[Run]) -> None:
    median = 1000 * statistics.median(run.seconds for run in runs)
    print(f"  {name:32} {median:.1f} ms  peak {max(run.peak for run in runs) / MB:.1f} MB", flush=True)


def index_both(ours: Peaclaw, passages: list[str]) -> int:
    """Returns our peak memory."""
    indexing = ours.run("memory", "index", "--json")
    state = json.loads(indexing.output)
    require(state["passages"] == len(passages), f"the passages were cut differently: {state}")
    summarise(f"peaclaw index, {state['bytes'] / MB:.1f} MB", [indexing])

    with sqlite3.connect(ours.folder / "source.db") as source:
        source.execute("CREATE TABLE passages(id INTEGER PRIMARY KEY, body)")
        source.executemany("INSERT INTO passages VALUES (?, ?)", enumerate(passages))
    build = """ATTACH 'source.db' AS source; CREATE VIRTUAL TABLE notes USING fts5(body, tokenize='porter unicode61');
        INSERT INTO notes(rowid, body) SELECT id, body FROM passages; INSERT INTO notes(notes) VALUES ('optimize');
        SELECT sum(length(block)) FROM notes_data"""
    building = timed(["sqlite3", "fts.db", build], ours.folder)
    summarise(f"FTS5 index, {int(building.output) / MB:.1f} MB", [building])
    return indexing.peak


def commands(ours: Peaclaw, corpus: Corpus, name: str) -> None:
    """Whole commands, from start to exit."""
    runs: tuple[list[Run], list[Run]] = ([], [])
    for question in corpus.questions[::8]:
        runs[0].append(ours.run("memory", "search", "--json", "--", question.text))
        runs[1].append(timed(["sqlite3", "fts.db", QUERY.replace("?", f"'{match(question.text)}'")], ours.folder))
    summarise(name, runs[0])
    summarise("sqlite3 command", runs[1])


def compare(ours: Peaclaw, corpus: Corpus) -> list[str]:
    """Returns the budgets that were missed."""
    peak = index_both(ours, corpus.passages)
    database = sqlite3.connect(ours.folder / "fts.db")
    filler = frozenset(re.findall(r"\w+", WORDS.read_text().split("FILLER: &str =")[1].split(";")[0]))

    def fts5(without: frozenset[str]) -> Search:
        return lambda question: [row[0] for row in database.execute(QUERY, [match(question, without)])]

    commands(ours, corpus, "peaclaw command, no gateway")
    with ours.gateway() as pid:
        searches = {"peaclaw": ours.search, "FTS5": fts5(frozenset()), "FTS5 without our filler words": fts5(filler)}
        scores = score(corpus, searches)
        commands(ours, corpus, "peaclaw command, with gateway")
        before = Usage.of(pid)
        with (ours.notes / "n0.md").open("a") as note:
            note.write("##\nThe quokka sleeps in the shed.\n")
        time.sleep(0.1)
        start = time.perf_counter()
        require(ours.search("quokka sleeps")[0] == PASSAGES_A_FILE, "an edit was missed")
        seconds, after = time.perf_counter() - start, Usage.of(pid)
    written = (after.written - before.written) / 1000
    print(f"  {'search after an edit':32} {1000 * seconds:.1f} ms  {written:.0f} KB written")
    print(f"  {'gateway':32} peak {after.peak_rss / MB:.1f} MB", flush=True)

    budgets = {"recall": scores["peaclaw"].found >= scores["FTS5"].found}
    if len(corpus.passages) == BUDGET_SIZE:
        budgets["time"] = sum(scores["peaclaw"].milliseconds) <= sum(scores["FTS5"].milliseconds)
        budgets["memory"] = max(peak, after.peak_rss) < BUDGET_BYTES
    return [f"{name} at {len(corpus.passages)}" for name, held in budgets.items() if not held]


def hybrid(ours: Peaclaw, corpus: Corpus) -> None:
    from embeddings import Embeddings

    provider = f'[providers.local]\napi = "openai"\nbase_url = "{Embeddings().url}/v1"\n'
    ours.configure(f'memory.embeddings = "local/all-MiniLM-L6-v2"\n{provider}')
    embedding = ours.run("memory", "index", "--json")
    state = json.loads(embedding.output)
    require(state["complete"], "some passages got no vector")
    summarise(f"with vectors, {state['bytes'] / MB:.1f} MB", [embedding])
    with ours.gateway() as pid:
        score(corpus, {"peaclaw, hybrid": ours.search})
        print(f"  {'gateway':32} peak {Usage.of(pid).peak_rss / MB:.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("prose", type=Path, help="where Debian's packages of prose are kept")
    parser.add_argument("--sizes", type=int, nargs="+", default=[BUDGET_SIZE, 100_000])
    parser.add_argument("--hybrid", action="store_true", help="also try the first size with an embedding model")
    arguments = parser.parse_args()
    missed = []
    for size in arguments.sizes:
        corpus = search_corpus.load(arguments.prose, size)
        text = sum(len(passage.encode()) for passage in corpus.passages) / MB
        print(f"{len(corpus.passages)} passages, {text:.1f} MB, {len(corpus.questions)} questions", end=", ")
        print(f"SQLite {sqlite3.sqlite_version}, load {os.getloadavg()[0]:.1f}", flush=True)
        with scratch() as folder:
            ours = Peaclaw(arguments.binary, folder, corpus.passages)
            missed += compare(ours, corpus)
            if arguments.hybrid and size == arguments.sizes[0]:
                hybrid(ours, corpus)
    require(not missed, f"missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
