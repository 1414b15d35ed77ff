"""Load-test `poe-cvx collect` on loopback with simulated participants, kill it repeatedly, and verify the store.

    python benchmarks/collect.py [--participants 200] [--seconds 60] [--kills 3]

The items are synthetic images. Each participant answers every two seconds, and prefetches the images of the next
question as a page does. One researcher's page is open.
"""

import argparse
import asyncio
import json
import secrets
import sqlite3
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import numpy as np
import psutil
from PIL import Image

from poe_cvx.collect.media_files import MediaFile

LOOPBACK_HOST = "127.0.0.1"
ITEM_COUNT, ANSWER_INTERVAL_SECONDS, POLL_INTERVAL_SECONDS = 200, 2.0, 3.0
SERVER_COMMAND = [
    sys.executable,
    "-c",
    "from poe_cvx.commands import main; main()",
    "collect",
    "--json",
    "--host",
    LOOPBACK_HOST,
]


class SurveyServer:
    """The server process, which this script starts and kills, and statistics of the requests to it."""

    def __init__(self, data_directory: Path) -> None:
        self.data_directory, self.port, self.secret = data_directory, 0, ""
        self.listening = asyncio.Event()
        self.latencies: dict[str, list[float]] = {}
        self.acknowledged: dict[int, tuple[str, int]] = {}  # (participant name, choice) by question id
        self.rejection_counts: Counter[int] = Counter()
        self.disconnection_count, self.cpu_seconds = 0, 0.0
        self.refit_counts: Counter[str] = Counter()  # by secret, since a restart resets the count

    async def start(self) -> None:
        arguments = "--data", str(self.data_directory), "--port", "0", "--questions", "10000"
        self.process = await asyncio.create_subprocess_exec(*SERVER_COMMAND, *arguments, stdout=asyncio.subprocess.PIPE)
        startup_info = json.loads(await self.process.stdout.readline())
        self.port, self.secret = urlsplit(startup_info["url"]).port, startup_info["secret"]
        self.cpu_seconds -= self._read_cpu_seconds()
        self.listening.set()

    async def kill(self) -> None:
        self.listening.clear()
        self.cpu_seconds += self._read_cpu_seconds()
        self.process.kill()
        await self.process.wait()

    def _read_cpu_seconds(self) -> float:
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    async def send_request(self, path: str, token: str = "", body: dict | None = None) -> bytes:
        """Return the response body. Like the page, retry after a disconnection. Downtime is not timed."""
        content = json.dumps(body) if body else ""
        while await self.listening.wait():
            header = (
                f"{'POST' if body else 'GET'} /{path} HTTP/1.1\r\nHost: {LOOPBACK_HOST}\r\nConnection: close\r\n"
                f"Authorization: Bearer {token or self.secret}\r\n"
                f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n"
            )
            start_time = time.perf_counter()
            try:
                reader, writer = await asyncio.open_connection(LOOPBACK_HOST, self.port)
                with closing(writer):
                    writer.write((header + content).encode())
                    header_tokens = (await reader.readuntil(b"\r\n\r\n")).lower().split()
                    response_body = await reader.readexactly(
                        int(header_tokens[header_tokens.index(b"content-length:") + 1])
                    )
            except (OSError, asyncio.IncompleteReadError):
                self.disconnection_count += 1
            else:
                self.latencies.setdefault("image" if path.startswith("image/") else path, []).append(
                    time.perf_counter() - start_time
                )
                if (status := int(header_tokens[1])) == 200:
                    return response_body
                self.rejection_counts[status] += 1
            await asyncio.sleep(ANSWER_INTERVAL_SECONDS * np.random.default_rng().random())
        raise AssertionError


async def simulate_participant(
    server: SurveyServer, name: str, colors: dict[str, np.ndarray], rng: np.random.Generator
) -> None:
    token = secrets.token_hex(12)
    await asyncio.sleep(ANSWER_INTERVAL_SECONDS * rng.random())
    state = json.loads(await server.send_request("api/join", token, {"participant": name}))
    while True:
        deadline = time.monotonic() + ANSWER_INTERVAL_SECONDS
        question, next_question = ([entry["subject"], *entry["options"]] for entry in state["questions"])
        await asyncio.gather(*(server.send_request(card["image"], token) for card in next_question))
        await asyncio.sleep(deadline - time.monotonic())
        anchor, *options = np.array([colors[card["image"]] for card in question])
        choice = int(np.argmin(np.linalg.norm(options - anchor, axis=1) + rng.normal(0, 30, 2)))
        body = {"question": state["questions"][0]["id"], "choice": [choice], "milliseconds": 2000}
        submission_count = 1 + (rng.random() < 0.05)  # a double click
        responses = await asyncio.gather(
            *(server.send_request("api/answer", token, body) for _ in range(submission_count))
        )
        assert body["question"] not in server.acknowledged, "an acknowledged question was asked again"
        server.acknowledged[body["question"]], state = (name, choice), json.loads(responses[0])
        await asyncio.sleep(
            ANSWER_INTERVAL_SECONDS * rng.random() * (time.monotonic() > deadline + ANSWER_INTERVAL_SECONDS)
        )  # jitter after a restart


async def poll_progress(server: SurveyServer) -> None:
    while True:
        progress = json.loads(await server.send_request("api/researcher/progress"))
        assert not progress["problems"], progress["problems"]
        server.refit_counts[server.secret] = progress["refits"]
        await asyncio.sleep(POLL_INTERVAL_SECONDS)


async def run_load_test(data_directory: Path, participants: int, seconds: int, kills: int) -> SurveyServer:
    rng, server = np.random.default_rng(0), SurveyServer(data_directory)
    colors = {}  # by image URL
    for index, color in enumerate(rng.integers(256, size=(ITEM_COUNT, 3))):
        Image.new("RGB", (300, 300), tuple(color.tolist())).save(path := data_directory / f"{index:03}.png")
        colors[f"image/{MediaFile.from_path(path).digest}"] = color
    try:
        async with asyncio.timeout(seconds + 60 * (kills + 1)), asyncio.TaskGroup() as group:
            await server.start()
            participant_tasks = [
                simulate_participant(server, f"p{k}", colors, child_rng)
                for k, child_rng in enumerate(rng.spawn(participants))
            ]
            tasks = [group.create_task(coroutine) for coroutine in (*participant_tasks, poll_progress(server))]
            for run in range(kills + 1):
                if run:
                    await server.kill()
                    await server.start()
                await asyncio.sleep(seconds / (kills + 1))
            for task in tasks:
                task.cancel()
    finally:
        await server.kill()
    return server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--participants", type=int, choices=range(1, 241), default=200, metavar="1..240")
    parser.add_argument("--seconds", type=int, choices=range(1, 601), default=60, metavar="1..600")
    parser.add_argument("--kills", type=int, choices=range(11), default=3, metavar="0..10")
    with TemporaryDirectory() as data_directory:
        server = asyncio.run(run_load_test(Path(data_directory), **vars(parser.parse_args())))
        with closing(sqlite3.connect(Path(data_directory, "answers.sqlite"))) as db:
            (integrity,) = db.execute("PRAGMA integrity_check").fetchone()
            query = "SELECT questions.id, name, choice, chosen_by FROM questions JOIN participants"
            rows = db.execute(f"{query} ON participant = participants.id WHERE answered").fetchall()

    print(f"{'requests':24} {'count':>7} {'median ms':>10} {'95% ms':>8} {'within 100 ms':>14}")
    for path, latencies in {**server.latencies, "all": np.concatenate(list(server.latencies.values()))}.items():
        median, p95 = 1000 * np.percentile(latencies, [50, 95])
        print(f"{path:24} {len(latencies):7,} {median:10.1f} {p95:8.1f} {np.mean(np.less(latencies, 0.1)):14.1%}")
    requests = sum(map(len, server.latencies.values()))
    print(f"The server's own CPU time: {1000 * server.cpu_seconds / requests:.2f} ms a request.")
    stored = {question_id: (name, *json.loads(choice)) for question_id, name, choice, _ in rows}
    lost_count = sum(stored.get(question_id) != answer for question_id, answer in server.acknowledged.items())
    # When the test stops, each participant may have one answer that is stored but not yet acknowledged.
    unacknowledged = Counter(
        name for question_id, (name, _) in stored.items() if question_id not in server.acknowledged
    )
    duplicate_count = unacknowledged.total() - len(unacknowledged)
    print(
        f"Acknowledged {len(server.acknowledged):,} answers: "
        f"{lost_count} lost or changed, {duplicate_count} stored in excess."
    )
    print(
        f"Requests interrupted by a kill: {server.disconnection_count}. "
        f"Rejected: {dict(server.rejection_counts) or 0}. Store: {integrity}."
    )
    print(f"Refits: {server.refit_counts.total()}. Questions: {dict(Counter(row[3] for row in rows))}")
    sys.exit(bool(lost_count or duplicate_count or server.rejection_counts or integrity != "ok"))


if __name__ == "__main__":
    main()
