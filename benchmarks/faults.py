"""Send mail while the daemon is killed, the host and the next hop misbehave and training runs, and account for it.

Processes are killed early in the run only, so that the rest shows whether memory grows.
It needs root, to mount a tmpfs for the store.
"""

import argparse
import asyncio
import os
import re
import signal
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from random import Random
from statistics import median

import uvloop
import yaml

from benchmarks.host_faults import LogPipe, PipedDaemon, Trainer, fill_disk, mount_tmpfs
from benchmarks.load import Queue, Sink, envelope
from benchmarks.rig import conclude, memory
from tests.daemon.service import alive
from tests.support.product import HAM, SPAM, crlf, free_address, samples
from tests.support.smtp import DROP, STALL, stuffed, wait_until

KILLS = 20
KILLS_FRACTION = 0.15  # Of the messages.
HOST_FAULTS_FRACTION = 0.15  # At least: mail also flows while a fault is set up.
WARM_UP_FRACTION = 0.15  # Between the last restart and the first memory sample.
MOST_GROWTH_MB = 5
STUCK_SECONDS = 60
LETTERS = [stuffed(crlf(raw) + b".\r\n..\r\n\xff\0\r\n") for raw in samples(HAM) + samples(SPAM)]
SPOOLED = stuffed(b"Subject: large\r\n\r\n" + b".a line that starts with a dot\r\n" * 50_000)
FORGED = b"X-Spam-Verdict: forged\r\n"
OURS = re.compile(
    rb"(?:X-Spam-Flag: YES\r\n)?(?:X-Spam-(?:Status|Level|Probability): .*\r\n){3}X-Spam-Verdict: (\w+)\r\n"
    rb"X-Spam-Reason: \w+\r\n"
)
STEPS = ("MAIL", "RCPT", "DATA", ".")
TROUBLE = {"drop": DROP, "stall": STALL, "451": b"451 4.3.0 Later", "421": b"421 4.3.2 Closing"}

# Faults to put into the daemon, each of which must fail the run.
_DEFER = "from spamfilter.proxy.transaction import Transaction as T; d = T._defer; T._defer = lambda *a: %r + d(*a)[3:]"
_SPOOL = "from spamfilter.doors.spool import Spool as S; w, kept = S.write, []; S.write = lambda s, data: %s"
PLANTS = {
    "lose": _DEFER % b"250",
    "bounce": _DEFER % b"554",
    "alter": _SPOOL % r"w(s, data.replace(b'\xff', b'?'))",
    "leak": _SPOOL % "w(s, data) or kept.append(data)",
}


def wire_of(number, forged=FORGED):
    letter = SPOOLED if number % 1000 == 500 else LETTERS[number % len(LETTERS)]
    return b"X-Number: %d\r\n%s%s" % (number, forged, letter)


def refusal_of(number):
    """The step at which the next hop refuses this message for good, and its reply."""
    return (STEPS[number % 4], b"550 5.7.1 Not number %d" % number) if number % 199 == 0 else (None, None)


class TroubledSink(Sink):
    def __init__(self):
        super().__init__()
        self.copies, self.verdicts, self.troubles, self.altered = Counter(), Counter(), Counter(), set()
        self._random = Random(0)

    def answer(self, step, session):
        if self._random.random() < 0.004:
            self.troubles[name := self._random.choice(list(TROUBLE))] += 1
            if step == "." and name in ("drop", "stall") and self._random.random() < 0.5:
                self._behave(step, session)  # it has the message, and only the reply is lost
            return TROUBLE[name]
        return self._behave(step, session) if step in STEPS else None

    def _behave(self, step, session):
        number = int(re.search(rb"\d+", session.mail)[0])
        refused_at, refusal = refusal_of(number)
        if step == refused_at:
            return refusal
        if step == ".":
            self.copies[number] += 1
            ours = OURS.match(session.wire)
            self.verdicts[ours[1].decode() if ours else "none"] += 1
            arrived = (session.mail, session.rcpt, ours and session.wire[ours.end() :])
            if arrived != (*envelope(number), wire_of(number, forged=b"")):
                self.altered.add(number)
        return None


class Trial:
    def __init__(self, folder, disk, sink, count, plant):
        self.folder, self.disk, self.sink, self.count = folder, disk, sink, count
        self.events, self.memory = Counter(), []
        self.address, self.config, self.log_pipe = free_address(), folder / "config.yaml", LogPipe()
        settings = {
            "store": {"location": str(disk / "store")},
            "proxy": {"listen": str(self.address), "relay": str(sink.address)},
            "daemon": {"workers": 2},
            "limits": {"relay_seconds": 2},
        }
        self.config.write_text(yaml.safe_dump(settings))
        self._trainer, self._training_lock = Trainer(self.config), asyncio.Lock()
        self._trainer.train()
        (folder / "sitecustomize.py").write_text(PLANTS.get(plant, ""))
        self._start()
        self.queue = Queue(self.address, count, wire_of)

    def _start(self):
        python_path = os.pathsep.join([str(self.folder), *filter(None, [os.environ.get("PYTHONPATH")])])
        self.daemon = PipedDaemon(self.config, self.address, self.log_pipe, os.environ | {"PYTHONPATH": python_path})

    def _kill_daemon(self):
        children = self.daemon.children
        self.daemon.kill()
        wait_until(lambda: not any(map(alive, children)))
        self._start()

    def _restart_daemon(self):
        self.daemon.__exit__()
        assert self.daemon.process.returncode == 0, f"serve exited with status {self.daemon.process.returncode}"
        self._start()

    async def _inject_host_faults(self):
        """Under each fault: send mail, restart with SIGTERM, send mail, restart with SIGKILL, and send mail."""
        faults = [("writer suspended", self._trainer.suspend(sample_count)) for sample_count in (0, 10, 40)]
        faults += [("disk full", fill_disk(self.disk)), ("log stalled", self.log_pipe.stall())]
        step = HOST_FAULTS_FRACTION / len(faults) / 3

        async def wait_for_mail():
            await self._reach(min(1, len(self.queue.replies) / self.count + step))

        for name, fault in faults:
            async with self._training_lock:
                with ExitStack() as stack:
                    await asyncio.to_thread(stack.enter_context, fault)
                    if name == "disk full":
                        await asyncio.to_thread(self._trainer.train, os.EX_IOERR)
                    for restart in (self._restart_daemon, self._kill_daemon):
                        await wait_for_mail()
                        await asyncio.to_thread(restart)
                        self.events["restarted under a host fault"] += 1
                    await wait_for_mail()
                    assert len(self.queue.replies) < self.count, f"mail ran out during {name!r}; raise --messages"
                    await asyncio.to_thread(stack.close)
                self.events[name] += 1

    async def _reach(self, share):
        async with asyncio.timeout(STUCK_SECONDS):
            while len(self.queue.replies) < int(share * self.count):
                await asyncio.sleep(0.02)

    async def _kill_then_watch(self):
        for turn in range(1, KILLS + 1):
            await self._reach(KILLS_FRACTION * turn / KILLS)
            if turn % 4 == 0:
                self.events["daemon killed"] += 1
                await asyncio.to_thread(self._kill_daemon)
            elif turn % 4 == 2:
                self.events["next hop down"] += 1
                await self.sink.__aexit__()
                await asyncio.sleep(0.5)
                await self.sink.__aenter__()
            else:
                self.events["worker killed"] += 1
                os.kill(max(self.daemon.children, key=_open_files), signal.SIGKILL)
        await self._inject_host_faults()
        start = max(0.5, len(self.queue.replies) / self.count + WARM_UP_FRACTION)
        assert start < 0.9, "too few messages remain to measure memory; raise --messages"
        for sample_index in range(50):
            await self._reach(start + (1 - start) * sample_index / 50)
            self.memory.append(memory(self.daemon))
        await self._reach(1)

    async def _train(self):
        while len(self.queue.replies) < self.count:
            async with self._training_lock:
                await asyncio.to_thread(self._trainer.train)
            self.events["trained"] += 1
            await asyncio.sleep(1)

    async def run(self, connections):
        try:
            await asyncio.gather(self.queue.flush(connections), self._kill_then_watch(), self._train())
        finally:
            self.daemon.__exit__()


def _open_files(pid):
    """Most for the busiest worker, and few for the keeper."""
    try:
        return len(os.listdir(f"/proc/{pid}/fd"))  # noqa: PTH208
    except OSError:
        return 0


def account(trial):
    sink, replies = trial.sink, trial.queue.replies
    acknowledged = {number for number, reply in replies.items() if reply.startswith(b"250")}
    refused = {number for number, reply in replies.items() if reply == refusal_of(number)[1]}
    faults = {
        "acknowledged and lost": len(acknowledged - sink.copies.keys()),
        "altered": len(sink.altered),
        "bounced by us": len(replies.keys() - acknowledged - refused),
        "not scored": sink.verdicts["error"] + sink.verdicts["untrained"],
    }
    totals = {
        "acknowledged": len(acknowledged),
        "refused by the next hop": len(refused),
        "deferrals": trial.queue.deferrals,
        "duplicates": sink.copies.total() - len(sink.copies),
        "log lines reported dropped": trial.log_pipe.count_dropped_lines(),
    }
    for facts in (trial.events, sink.troubles, sink.verdicts, totals, faults):
        print(", ".join(f"{name}: {count}" for name, count in facts.items()))
    levels = [median(trial.memory[at : at + 10]) for at in range(0, len(trial.memory), 10)]
    print("MB in five periods after the last restart:", *(f"{level:.1f}" for level in levels))
    failures = [f"{count} {name}" for name, count in faults.items() if count]
    if (growth := levels[-1] - levels[0]) > MOST_GROWTH_MB:
        failures.append(f"memory grew by {growth:.1f} MB")
    return failures


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=50_000)
    parser.add_argument("--connections", type=int, default=100)
    parser.add_argument("--plant", choices=PLANTS, help="put a fault into the daemon, to see the run fail")
    options, start = parser.parse_args(), time.monotonic()
    if os.geteuid():
        parser.error("mounting the store's tmpfs needs root; run this as root or under `unshare -rm`")
    with tempfile.TemporaryDirectory(prefix="spamfilter-benchmark-") as path, mount_tmpfs(Path(path, "disk")) as disk:
        async with TroubledSink() as sink:
            trial = Trial(Path(path), disk, sink, options.messages, options.plant)
            await trial.run(options.connections)
    print(f"{options.messages} messages in {time.monotonic() - start:.0f} s")
    return account(trial)


if __name__ == "__main__":
    conclude(uvloop.run(main()))
