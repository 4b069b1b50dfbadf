# The claims of docs/security.md, tried on real jobs in namespaces that end with the test.

import ctypes
import os
import platform
import re
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from fabrics import FAR, join_hosts
from harness import BOX, DEADLINE_SECONDS, STEPS, TAILS, wait_until, write_steps

pytestmark = [pytest.mark.needs("namespaces"), pytest.mark.under("unshare", "--net", "--mount")]

NOBODY = 65534
GREETING = b"ds-ctl"


@pytest.fixture(scope="module", autouse=True)
def hosts():
    join_hosts()


@contextmanager
def as_nobody(job):
    """Paths are then relative to the job's folder, whose parents may be closed."""
    os.chdir(job.folder)
    os.setegid(NOBODY)
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


def is_denied(path, mode="rb"):
    try:
        open(path, mode).close()
    except PermissionError:
        return True
    return False


def connect(address):
    connection = socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)
    connection.settimeout(DEADLINE_SECONDS)
    connection.connect(address)
    return connection


def read_to_the_end(connection):
    said = b""
    with suppress(ConnectionResetError):
        while piece := connection.recv(4096):
            said += piece
    return said


def ports(job):
    """Only the job's: nothing else is in this namespace."""
    lines = job.command("ss", "-Hltn").splitlines()
    found = [line.split()[3].rsplit(":", 1) for line in lines]
    return [(host, int(port)) for host, port in found]


def write_and_wait(tap):
    write_steps(tap)
    tap.flush()
    tap.meet("written")


def finish_unharmed(job, meeting="written"):
    job.release(meeting)
    said = job.finish()
    assert "warning" not in said and "error" not in said, said
    job.assert_box_and_tails()


def start_with_no_umask(job):
    job.configure(BOX + TAILS)
    job.spawn(
        "sh", "-c", 'umask 0; exec "$@"', "sh", "ds", "run", "--", *job.application(write_and_wait)
    )
    return job.await_ranks("written")


def test_another_user_gets_at_the_steps_and_nothing_else(job):
    tap, _ = start_with_no_umask(job)
    job.await_step("box", 0)
    state = [path.relative_to(job.folder) for path in job.out.glob(".ds/**/*") if path.is_file()]
    assert {"contact", "lock", "journal"} <= {path.name for path in state}
    buffers = [
        path
        for pid in (tap, job.descendant("ds-stager"))
        for path in Path(f"/proc/{pid}/fd").iterdir()
        if "memfd:ds-buffer" in str(path.resolve())
    ]
    assert len(buffers) == 3
    name = "\0" + re.search(r"@(ds-\S+)", Path("/proc/net/unix").read_text())[1]
    assert connect(name).recv(len(GREETING)) == GREETING
    with as_nobody(job):
        assert not is_denied("out/box/step-00000000.h5")
        for path in state + buffers:
            assert is_denied(path), path
        for path in state:
            assert is_denied(path.parent / "planted.log", "wb"), path
        assert read_to_the_end(connect(name)) == b""
    finish_unharmed(job)


def test_another_user_cannot_have_a_port_opened(job):
    start_with_no_umask(job)
    (job.out / ".ds").chmod(0o777)
    request = job.out / ".ds/remote-request"
    with as_nobody(job):
        Path("out/.ds/remote-request").touch()
    wait_until(lambda: not request.exists(), "the stager to look")
    job.command("ds", "status", "out")
    assert not ports(job)
    request.touch()
    wait_until(lambda: ports(job), "a port for the job's own user")
    (job.out / ".ds").chmod(0o700)
    finish_unharmed(job)


def test_logs_that_another_user_could_have_planted_are_not_run(job):
    job.configure("tap.method = 'log'" + BOX + TAILS)
    job.command(*job.application(write_steps))
    for owner, mode, cause in (NOBODY, 0o700, "another user"), (0, 0o770, "other users can write"):
        os.chown(job.out / ".ds", owner, -1)
        (job.out / ".ds").chmod(mode)
        assert cause in job.command("ds", "recover", "out", status=1)
        assert cause in job.command("ds", "run", "--", "true", status=1)
        assert cause in job.command(*job.application(write_steps, 1), status=3)
        assert not (job.out / "box").exists()
    (job.out / ".ds").chmod(0o700)
    job.command("ds", "recover", "out")
    job.assert_box_and_tails()


def test_a_rescued_log_is_not_taken_from_another_user(job):
    job.configure("tap.method = 'log'" + BOX)
    job.command(*job.application(write_steps, 1))
    (log,) = job.logs()
    rescued = log.rename(job.folder / "ds-rescued-123456")
    log.symlink_to(rescued)
    os.chown(rescued, NOBODY, -1)
    assert "another user's file" in job.command("ds", "recover", "out", status=1)
    os.chown(rescued, 0, -1)
    assert f"recovered {len(STEPS)} step files" in job.command("ds", "recover", "out")


def wait_and_write(tap):
    tap.meet("attached")
    write_steps(tap)


def test_idle_and_garbled_connections_do_not_keep_ranks_out(job):
    """With 128 descriptors, the stager lets 32 strangers wait."""
    job.configure("staging.interface = 'near'" + BOX + TAILS)
    application = [*FAR, *job.application(write_and_wait)]
    script = 'ulimit -n 128; exec ds run -- sh -c \'read line < gate; exec "$@"\' sh "$@"'
    os.mkfifo(job.folder / "gate")
    job.spawn("sh", "-c", script, "sh", *application)
    wait_until((job.out / ".ds/contact").exists, "the stager")
    (port,) = ports(job)

    hello = connect(port).recv(40)
    for garbage in os.urandom(4096), hello + os.urandom(32), hello + b"\xff" * 4096:
        stranger = connect(port)
        stranger.sendall(garbage)
        assert len(read_to_the_end(stranger)) <= 72, "more than a greeting and a proof"
    idle = [connect(port) for _ in range(64)]
    assert idle[-1].recv(len(GREETING)) == GREETING
    sockets = job.command("ss", "-Htn", "state", "established", "sport", str(port[1]))
    assert len(sockets.splitlines()) <= 32, sockets

    (job.folder / "gate").write_text("\n")
    job.await_ranks("written")
    finish_unharmed(job)


def test_strangers_at_the_ports_of_libfabric_do_no_harm(job):
    job.configure("staging.transport = 'fabric'" + BOX + TAILS)
    job.start(wait_and_write)
    job.await_ranks("attached")
    wait_until(lambda: len(ports(job)) == 3, "the ports of two taps and the stager")
    strangers = []
    for port in ports(job):
        for garbage in b"", b"\3", b"\xff" * 4096, bytes(range(256)):
            strangers.append(connect(port))
            strangers[-1].sendall(garbage)
    finish_unharmed(job, "attached")


def forbid_writable_code():
    """From now on, to ask for a page that is both kills this process or its child."""
    mmap, mprotect = {"x86_64": (9, 10), "aarch64": (222, 226)}[platform.machine()]
    load, mask, equals, answer = 0x20, 0x54, 0x15, 0x06
    number, protection, write_and_execute, kill, allow = 0, 32, 6, 0x80000000, 0x7FFF0000
    rules = [
        (load, 0, 0, number),
        (equals, 1, 0, mmap),
        (equals, 0, 4, mprotect),
        (load, 0, 0, protection),
        (mask, 0, 0, write_and_execute),
        (equals, 0, 1, write_and_execute),
        (answer, 0, 0, kill),
        (answer, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    program = struct.pack("HP", len(rules), ctypes.addressof(code))
    set_seccomp, by_filter = 22, 2
    assert ctypes.CDLL(None).prctl(set_seccomp, ctypes.c_ulong(by_filter), program) == 0


@pytest.mark.parametrize("transport", ["shm", "fabric"])
def test_no_page_is_ever_writable_and_executable(job, transport):
    offender = [sys.executable, "-c", "import mmap; mmap.mmap(-1, 1, prot=7)"]
    assert subprocess.run(offender, preexec_fn=forbid_writable_code).returncode < 0

    job.configure(f"staging.transport = '{transport}'{BOX}place = 'tap'{TAILS}place = 'stager'")
    with open(job.folder / "output.txt", "w") as said:
        job.process = subprocess.Popen(
            ["ds", "run", "--", *job.application(write_and_wait)],
            cwd=job.folder,
            stdout=said,
            stderr=said,
            preexec_fn=forbid_writable_code,
        )
    for pid in *job.await_ranks("written"), job.descendant("ds-stager"):
        maps = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
        assert any(line[1] == "r-xp" and len(line) == 5 for line in maps), "it has no kernel"
        assert not [line for line in maps if "wx" in line[1]]
    finish_unharmed(job)


def test_nothing_is_sent_to_another_host(job):
    """Every other address is routed to the test's second host, which forwards nothing."""
    job.command("ip", "route", "replace", "default", "via", "192.0.2.2")
    ipv4 = 0x0800
    wire = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(3))
    wire.bind(("near", 3))
    wire.settimeout(DEADLINE_SECONDS)
    job.configure("staging.transport = 'fabric'" + BOX + TAILS)
    job.start(write_and_wait)
    job.await_ranks("written")
    job.command("ds", "status", "out")
    finish_unharmed(job)
    for command in "ls", "verify", "recover", "report":
        job.command("ds", command, "out")

    socket.socket(type=socket.SOCK_DGRAM).sendto(b"the test's own", ("192.0.2.2", 9))
    while True:
        packet, (_, protocol, *_) = wire.recvfrom(2000)
        # Earlier tests' connections may still be closing.
        if protocol == ipv4 and (packet[9] != socket.IPPROTO_TCP or packet[33] == 2):
            break
    assert packet.endswith(b"the test's own"), packet
