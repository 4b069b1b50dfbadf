# `ds doctor`, in namespaces of the test's own.

import os
import re
import signal
import subprocess

import pytest
from fabrics import FAR, join_hosts, strict
from harness import BOX, TAILS, mpi, wait_until, write_steps

pytestmark = [pytest.mark.needs("namespaces"), pytest.mark.under("unshare", "--net", "--mount")]

TCP = "(net|tcp)"
QUICK = "tap.timeout = '500ms'\n"


@pytest.fixture(scope="module", autouse=True)
def hosts():
    # Made first, so that the system lists it first.
    subprocess.run(
        """ip link add yard type bridge && ip address add 198.51.100.1/24 dev yard &&
        ip link set yard up""",
        shell=True,
        check=True,
    )
    join_hosts()


def doctor(job, *words, before=(), status=0):
    return job.command(*before, "ds", "doctor", *words, status=status)


def expect(said, *patterns):
    assert re.search(".*".join(patterns), said, re.DOTALL), said


def start_stager(job, text="", count=1):
    job.configure(text)
    job.spawn(*mpi(count), "ds-stager")
    wait_until((job.out / ".ds/contact").exists, "the contact file")


def test_providers_are_tried_on_the_best_interface_first(job):
    said = doctor(job)
    works = f"ok +{TCP}, a tap's choice: read and checked"
    expect(said, r"^libfabric \d", r"near \(192.0.2.1, 10000 Mbit/s\)", works, "not here: cxi, efa")
    expect(said, "near ", r"yard \(198.51.100.1", r"lo \(127.0.0.1\)", works)


def test_a_provider_without_ip_addresses_is_chosen_between_hosts_only(job):
    said = doctor(job, before=strict("efa no_wait local virt_addr allocated prov_key"))
    expect(said, "near ", "ok +efa, a tap's choice")
    assert "efa" not in said.split("lo (127")[1], said


@pytest.mark.parametrize(
    "case",
    [
        ("provider = 'verbs'", r"no provider 'verbs'.*FAILED +'verbs' does not work.*ds.toml:2:"),
        ("provider = 'shm'", "neither keys nor bounds.*FAILED"),
        ("interface = 'ib0'", "FAILED .*no interface 'ib0'.*ds.toml:2:.*It has near, yard, lo"),
    ],
)
def test_a_setting_that_cannot_work(job, case):
    (job.folder / "other.ds.toml").write_text("[staging]\n" + case[0])
    expect(doctor(job, "-c", "other.ds.toml", status=1), case[1])


def test_a_stager_that_can_be_reached(job):
    start_stager(job)
    expect(doctor(job, "out"), "on this host", "ok +connected", "ok .*shared memory")
    expect(
        doctor(job, "out", before=FAR),
        "on another host",
        f"ok +it read a sample over {TCP}, from 192.0.2.2",
    )
    contact = (job.out / ".ds/contact").read_bytes()
    assert contact.index(b"192.0.2.1") < contact.index(b"198.51.100.1")
    job.process.terminate()
    job.finish()


def test_each_of_several_stagers_is_tried(job):
    start_stager(job, count=2)
    read = "ok +it read a sample"
    expect(doctor(job, "out", before=FAR), "names 2 stagers", "stager 0", read, "stager 1", read)


def test_no_contact(job):
    expect(doctor(job, "out", status=1), "FAILED", "no such folder")
    job.out.mkdir()
    expect(doctor(job, "out", status=1), "FAILED +no stager is running", "ds run")


def test_a_contact_that_cannot_be_trusted(job):
    start_stager(job)
    contact = job.out / ".ds/contact"
    contact.chmod(0o644)
    expect(doctor(job, "out", status=1), "FAILED", "Others can open it")
    contact.chmod(0o600)
    os.chown(contact, 1234, -1)
    expect(doctor(job, "out", status=1), "FAILED", "belongs to user 1234")
    os.chown(contact, os.geteuid(), -1)
    contact.write_text("something else")
    expect(doctor(job, "out", status=1), "FAILED .*damaged")


def test_a_stager_that_is_stopped_and_then_dead(job):
    start_stager(job, QUICK)
    job.process.send_signal(signal.SIGSTOP)
    os.waitpid(job.process.pid, os.WUNTRACED)
    expect(doctor(job, "out", status=1), "FAILED .*no answer", "may be stopped")
    job.process.kill()
    job.process.wait()
    expect(doctor(job, "out", status=1), "FAILED", "process has ended")
    expect(doctor(job, "out", before=FAR, status=1), "FAILED .*request for a port")


def test_an_address_that_cannot_be_reached(job):
    start_stager(job, "staging.interface = 'yard'")
    said = doctor(job, "out", before=FAR, status=1)
    expect(said, "FAILED .*198.51.100.1: .*unreachable", "set staging.interface")


def test_a_transport_or_provider_that_does_not_match(job):
    start_stager(job)
    said = doctor(job, "out", before=FAR + strict("efa"), status=1)
    expect(said, "ok +connected", "FAILED +the stager cannot read over 'efa'.*no provider 'efa'")
    said = doctor(job, "out", before=FAR + strict("efa tcp_too"), status=1)
    expect(said, "FAILED .*over 'efa'", "would fall back", f"ok +it read a sample over {TCP}")
    job.configure("staging.transport = 'shm'")
    expect(doctor(job, "out", before=FAR, status=1), "FAILED .*on another host", '"auto"')


def with_folder(made, over):
    """What goes before a command, for it to see the first folder in place of the second."""
    return ["unshare", "--mount", "sh", "-ec", f'mount --bind "$0" {over}; exec "$@"', str(made)]


def test_a_process_takes_a_card_near_its_cores(job):
    core = min(os.sched_getaffinity(0))
    for card, cores in enumerate(["900-901", f"900,{core}-{core + 3}", "902", str(core)]):
        device = job.folder / f"devices/fade:0{card}:00.0"
        device.mkdir(parents=True)
        (device / "local_cpulist").write_text(cores + "\n")
    before = with_folder(job.folder / "devices", "/sys/bus/pci/devices") + strict("cxi")
    for rank, card in enumerate("131"):
        said = doctor(job, before=[*before, f"SLURM_LOCALID={rank}"])
        assert set(re.findall(r"on the card cxi(\d)", said)) == {card}


def limited(job, limit):
    """For either version of control groups. The limit is that of a group above ours."""
    (job.folder / "groups/memory").mkdir(parents=True, exist_ok=True)
    for name in "memory.max", "memory/memory.limit_in_bytes":
        (job.folder / "groups" / name).write_text(f"{limit}\n")
    return with_folder(job.folder / "groups", "/sys/fs/cgroup")


def test_the_memory_limit(job):
    expect(doctor(job, before=limited(job, "max")), "ok +this process has no limit")
    before = [*limited(job, 800_000_000), "env", "MPI_LOCALNRANKS=4"]
    expect(doctor(job, before=before), "ok +the limit is 800", "take 100", "a stager 200")
    job.configure("tap.buffer = '160MB'")
    expect(doctor(job, before=before, status=1), "FAILED +the limit is 800", "Lower tap.buffer")


def test_under_a_tight_limit_blocks_go_to_logs(job):
    job.configure(BOX + TAILS)
    said = job.command(*limited(job, 80_000), "ds", "run", "--", *job.application(write_steps))
    assert "12 blocks through the taps' logs" in said, said
    job.assert_box_and_tails()


def test_the_file_system(job):
    expect(doctor(job), "the file system of", "ok +it can be written")
    assert not list(job.folder.glob(".ds-doctor*"))
    job.configure("output = 'shut/out'")
    (job.folder / "shut").mkdir()
    before = ["unshare", "--mount", "sh", "-ec", 'mount -r -t tmpfs tmpfs shut; exec "$@"', "sh"]
    expect(doctor(job, before=before, status=1), "FAILED .*Read-only")
