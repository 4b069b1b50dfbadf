# Kills, stops and cuts off real processes at random moments, and compares each run's
# files with those of a run that was left alone.
# $DS_CAMPAIGN is a range of seeds, such as 0:200.

import contextlib
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import h5py
import pytest
from fabrics import FAR, join_hosts
from harness import BOX, TAILS, assert_fields, assert_tails, atoms, in_box, wait_until, whole_step

pytestmark = [pytest.mark.needs("namespaces"), pytest.mark.under("unshare", "--net", "--mount")]

RANKS, STEPS, CHANGED_AT = 3, range(0, 300, 10), 30
SERVICES = BOX + TAILS + "[service.whole]\ninput = 'atoms'\n"
TIMEOUT = 0.4
SEEDS = range(*map(int, os.environ.get("DS_CAMPAIGN", "0:6").split(":")))
undisturbed = {}


@pytest.fixture(scope="module", autouse=True)
def hosts():
    join_hosts()


def simulate(tap):
    for step in STEPS:
        if step == CHANGED_AT:
            tap.meet("change")
        tap.write(step, atoms(tap.rank, step))
        Path(f"reached.{step}").touch()
        if (step + tap.rank) % 7 == 0:
            tap.flush()
        time.sleep(0.02)  # Its computing, which gives faults somewhere to land.
    tap.meet("end")


def start(job, settings, *, stagers=1, far=False):
    """Returns the ranks' process ids, once the services have been changed."""
    job.configure(settings + SERVICES)
    application = [*FAR * far, *job.application(simulate, RANKS)]
    job.spawn("ds", "run", "--stagers", str(stagers), "--", *application)
    ranks = job.await_ranks("change", RANKS)
    # With so short a timeout, a busy machine can make a stager miss a deadline.
    push = ["ds", "push", "out", "box", "std:box", "-D", "hi=[0.7, 0.7, 0.7]"]
    wait_until(lambda: succeeds(job, push), "the push")
    wait_until(lambda: succeeds(job, ["ds", "set", "out", "tails", "fraction=0.1"]), "the set")
    job.release("change")
    return ranks


def succeeds(job, command):
    return subprocess.run(command, cwd=job.folder, capture_output=True).returncode == 0


def contents(job):
    """Every dataset of every file."""
    found = {}
    for path in job.out.glob("*/*.h5"):
        with h5py.File(path) as file:
            assert file.attrs["complete"] == 1, path

            def note(name, item, path=path):
                # These depend on how many stagers wrote the file.
                is_layout = name.startswith(("ds/parts", "ds/checksum"))
                if isinstance(item, h5py.Dataset) and not is_layout:
                    value = item[()]
                    value = value.tolist() if item.dtype.hasobject and item.shape else value
                    key = path.parent.name, path.name, name
                    found[key] = value.tobytes() if hasattr(value, "tobytes") else value

            file.visititems(note)
    return found


def test_a_run_that_is_left_alone(job):
    start(job, "")
    job.release("end")
    assert "warning" not in job.finish()
    for step in STEPS:
        fields = whole_step(step, RANKS)
        assert_fields(job.step("whole", step), fields)
        assert_fields(job.step("box", step), in_box(fields, hi=0.5 if step < CHANGED_AT else 0.7))
    early = [step for step in STEPS if step < CHANGED_AT]
    files = [job.step("tails", step) for step in early]
    assert_tails(files, [whole_step(step, RANKS) for step in early], 0.05)
    assert job.step("tails", STEPS[-1])["ds/operators/tails/params/fraction"][()] == 0.1
    undisturbed.update(contents(job))


class Saboteur:
    def __init__(self, job, dice, ranks):
        self.job, self.dice, self.ranks = job, dice, ranks

    def signal_a_stager(self, number):
        """Waits for one, since the last may have just been killed."""
        while self.job.process.poll() is None:
            with contextlib.suppress(IndexError, OSError):
                handle = os.pidfd_open(self.dice.choice(self.job.descendants("ds-stager")))
                signal.pidfd_send_signal(handle, number)
                return handle
            time.sleep(0.005)

    def linger(self):
        """For less than the timeout or more, so that only some faults are noticed."""
        time.sleep(self.dice.uniform(0, 3 * TIMEOUT))

    def kill_a_stager(self):
        self.signal_a_stager(signal.SIGKILL)

    def stop_a_stager_for_good(self):
        self.signal_a_stager(signal.SIGSTOP)

    def pause_a_stager(self):
        if handle := self.signal_a_stager(signal.SIGSTOP):
            self.linger()
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGCONT)

    def pause_a_rank(self):
        handle = self.dice.choice(self.ranks)
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, signal.SIGSTOP)
            self.linger()
            signal.pidfd_send_signal(handle, signal.SIGCONT)

    def partition(self):
        """Packets vanish, with no error to say so."""
        ends = [([], "near"), (FAR, "far")]
        for host, device in ends:
            drop = ["tc", "qdisc", "add", "dev", device, "root", "pfifo", "limit", "0"]
            subprocess.run([*host, *drop], check=True)
        self.linger()
        for host, device in ends:
            subprocess.run([*host, "tc", "qdisc", "del", "dev", device, "root"], check=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_faults_change_nothing(job, seed):
    if not undisturbed:
        test_a_run_that_is_left_alone(job.another("alone"))
    dice = random.Random(seed)
    transport, far = [("shm", False), ("fabric", False), ("fabric", True)][seed % 3]
    stagers = 1 + seed // 3 % 2
    settings = f"""
        staging = {{ transport = '{transport}', memory = '{dice.choice(["200KiB", "1GiB"])}' }}
        tap = {{ timeout = '{TIMEOUT}s', buffer = '{dice.choice(["400KiB", "1GiB"])}' }}
    """
    ranks = start(job, settings, stagers=stagers, far=far)
    saboteur = Saboteur(job, dice, [os.pidfd_open(pid) for pid in ranks])
    faults = [saboteur.kill_a_stager] * 3 + [saboteur.partition] * (4 * far)
    faults += [saboteur.stop_a_stager_for_good, saboteur.pause_a_stager, saboteur.pause_a_rank]
    # Otherwise the ranks leave at once, and faults may land in the drain.
    catches_up = dice.random() < 0.7
    if not catches_up:
        job.release("end")
    done = []
    for step in sorted(dice.sample([step for step in STEPS if step >= CHANGED_AT], 3)):
        wait_until((job.folder / f"reached.{step}").exists, f"step {step}")
        time.sleep(dice.expovariate(1 / dice.choice([0.002, 0.02, 0.3])))
        done.append(dice.choice(faults))
        done[-1]()
    print(f"seed {seed}: {transport}, {stagers} stagers,", *(each.__name__ for each in done))
    if catches_up:
        for service, name, _ in undisturbed:
            wait_until((job.out / service / name).exists, f"{name} of {service}")
        job.release("end")
    said = job.finish()
    print(f"  {said.count('starting again')} restarts, {said.count('stager again')} returns")
    found = contents(job)
    assert undisturbed and found.keys() == undisturbed.keys(), found.keys() ^ undisturbed.keys()
    assert not [key for key in found if found[key] != undisturbed[key]]
    assert not job.logs() and not list(job.out.glob("*/.draft*"))
    job.command("ds", "verify", "out")
