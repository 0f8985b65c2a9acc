"""The random scenarios, which the tests run briefly and `benchmarks/faults.py` at length.

Workers write one key or three at a time, append, contend, read, follow the audit, seal and archive,
and note each answer in a ledger. Kills and modelled power cuts also strike during recovery. The
workspace must then hold each acknowledged write once, with its event and violation, and no refused
one. The seals must verify, and `check` find nothing. The other modules describe their own faults.
"""

import contextlib
import errno
import multiprocessing
import os
import shutil
import threading
import time
from datetime import UTC, datetime, timedelta
from random import Random

from agentambit import Unavailable, Workspace
from agentambit.stores.files import shared_state
from tests.stores.faults.children import Child, run_in_child, wait_until
from tests.stores.faults.power import Disk, lay_out
from tests.stores.faults.steps import Steps
from tests.stores.faults.workload import Ledger, Worker, assert_whole


def ledger_of(folder):
    return Ledger(folder.with_suffix(".ledger"))


def reopen_and_check(folder, **options):
    with Workspace.open(folder) as ws:
        assert_whole(ws, ledger_of(folder).notes(), **options)


def work_until_killed(folder, seed, tolerated=(), on_open=lambda: None):
    """Two threads, so that commits are shared. Any error but the `tolerated` ends the child."""
    random, ledger, errors = Random(seed), ledger_of(folder), []

    def work(ws):
        worker = Worker(ws, ledger, random.choice("ab"))
        try:
            while not errors:
                assert os.getppid() == parent, "nobody is left to kill this process"
                with contextlib.suppress(*tolerated):
                    worker.anything(random)
        except Exception as error:
            errors.append(error)

    parent, ws = os.getppid(), Workspace.open(folder)
    on_open()
    threading.Thread(target=work, args=(ws,)).start()
    work(ws)
    ledger.note("failed", repr(errors[0]))
    raise errors[0]


def wait_for_progress(folder, notes=1):
    ledger = ledger_of(folder)
    wanted = len(ledger.notes()) + notes
    wait_until(lambda: len(ledger.notes()) >= wanted)


def kill_at_random(folder, seed, kills):
    """One to three processes work at once. Each that is killed is replaced, until the last."""
    random = Random(seed)
    at_once = 1 + seed % 3
    with contextlib.ExitStack() as stack:
        running = []
        for left in range(kills, 0, -1):
            while len(running) < min(at_once, left):
                own_seed = random.random()
                child = Child(lambda own_seed=own_seed: work_until_killed(folder, own_seed))
                running.append(stack.enter_context(child))
            if random.random() < 0.8:  # the others may die while they open and recover
                wait_for_progress(folder, random.randint(1, 20))
            time.sleep(random.uniform(0, 0.02))
            running.pop(random.randrange(len(running))).kill()
    reopen_and_check(folder)


def cut_power(folder, seed, calls, share, work=None):
    """Cut the power at a share of the steps, and at some steps of each recovery. Returns how many.

    The work is a number of random calls in each of three processes, the second of which is killed.
    """
    return run_in_child(lambda: _PowerCuts(folder, seed).run(calls, share, work))


class _PowerCuts:
    def __init__(self, folder, seed):
        self._folder, self._random, self._steps = folder, Random(seed), Steps()
        self._ledger = ledger_of(folder)
        self._dead = False

    def run(self, calls, share, work):
        with self._recording(self._folder, share, self._ledger.notes) as cuts:
            if work:
                work()
            else:
                for killed in (False, True, False):
                    self._live(calls, killed)
        return sum(self._recover(tree, notes, again=True) for tree, notes in cuts)

    def _live(self, calls, killed):
        """A kill is modelled too: from some sync on, nothing that the store tries has effect."""
        record, random = self._steps.before, self._random
        time_now = datetime.now(UTC)

        def mortal(step):
            self._dead |= step.kind == "sync" and random.random() < 0.3
            if self._dead:
                raise OSError(errno.EIO, "killed, so this may or may not land")
            record(step)

        with Workspace.open(self._folder, clock=lambda: time_now) as ws:
            worker = Worker(ws, self._ledger)
            self._steps.before = mortal if killed else record
            with contextlib.suppress(*[Unavailable] * killed):
                for _ in range(calls):
                    time_now += timedelta(days=random.choice([0, 0, 0, 0, 1, -1]))
                    worker.anything(random)
                    if random.random() < 0.15:
                        self._steps.keep_up()
        self._steps.before, self._dead = record, False

    @contextlib.contextmanager
    def _recording(self, folder, share, notes):
        disk, cuts = Disk(folder), []

        def record(step):
            disk.look()
            if self._random.random() < share:
                cuts.append((disk.after_a_cut(self._random), notes()))
            if step.kind == "sync":
                disk.sync(step.target)

        self._steps.before = record
        yield cuts
        self._steps.before = None
        disk.look()
        cuts.append((disk.after_a_cut(self._random), notes()))

    def _recover(self, tree, notes, again):
        boot = os.urandom(24).hex().encode()
        shared_state._boot_id = lambda: boot
        folder = lay_out(tree, self._folder.with_name(f"after-{boot.decode()}"))
        cuts = []
        if again and self._random.random() < 0.2:
            with self._recording(folder, 0.05, lambda: notes) as cuts:
                Workspace.open(folder).close()
        with Workspace.open(folder) as ws:
            assert_whole(ws, notes, reads_survive=False)
        shutil.rmtree(folder)
        return 1 + sum(self._recover(tree, notes, again=False) for tree, _ in cuts)


def restart_database(folder, seed, cluster, modes):
    """Stop the server in each of the modes while two processes work, which carry on after it."""
    opened = multiprocessing.Barrier(3, timeout=120)
    with (
        Child(lambda: work_until_killed(folder, seed, [Unavailable], opened.wait)),
        Child(lambda: work_until_killed(folder, -seed - 1, [Unavailable], opened.wait)),
    ):
        opened.wait()  # opening rightly fails while the server is down
        for mode in modes:
            wait_for_progress(folder, 20)
            cluster.stop(mode)
            cluster.start()
        wait_for_progress(folder, 20)
    reopen_and_check(folder, reads_survive="immediate" not in modes)
