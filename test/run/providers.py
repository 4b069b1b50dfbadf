# Choosing libfabric's provider, and obeying what it demands.

import ctypes
import re
import shlex

import pytest
from fabrics import strict
from harness import BOX, TAILS, assert_fields, atoms, write_steps

FABRIC = "staging.transport = 'fabric'\n"
MODES = "local raw virt_addr allocated prov_key mmu_notify endpoint"
LIKE_EFA = "efa no_wait local virt_addr allocated prov_key hmem"


def run(job, *before):
    return job.command(*before, "ds", "run", "--", *job.application(write_steps))


def assert_pulled(job, said):
    assert "over libfabric" in said and "warning" not in said, said
    job.assert_box_and_tails()


@pytest.mark.parametrize(
    "demands, setting",
    [
        *[(mode, "") for mode in MODES.split()],
        ("old", ""),
        ("short_keys rma_event collective", ""),
        (LIKE_EFA, "staging.provider = 'efa'"),
        (MODES, ""),
        (MODES, "staging.memory = '10kB'"),
    ],
)
def test_a_providers_demands_are_met(job, demands, setting):
    job.configure(FABRIC + setting + BOX + TAILS)
    said = run(job, *strict(demands))
    assert_pulled(job, said)
    assert re.search(r"[1-9]\d* reads checked, 0 addresses left", said), said


def write_alike(tap):
    for step in range(30):
        tap.write(step, atoms(0, step, 5000 - step))
        tap.flush()


def test_memory_is_registered_once(job):
    """The tap registers its trial and three columns, and the stager a few buffers."""
    job.configure(FABRIC)
    said = job.command(*strict(MODES), "ds", "run", "--", *job.application(write_alike, ranks=1))
    tap, stager = map(int, re.findall(r"(\d+) regions registered", said))
    assert tap == 4 and 2 <= stager <= 4, said
    for step in range(30):
        assert_fields(job.step("atoms", step), atoms(0, step, 5000 - step))


def many_columns():
    return {f"f{i}": atoms(0, i, 10)["x"] for i in range(80)}


def write_many_columns(tap):
    tap.write(0, many_columns())


def test_a_pull_that_outlasts_the_timeout_is_waited_for(job):
    job.configure(FABRIC + "tap.timeout = '3s'")
    application = job.application(write_many_columns, ranks=1)
    said = job.command(*strict("slow"), "ds", "run", "--", *application)
    assert "over libfabric" in said and "logs" not in said, said
    assert_fields(job.step("atoms", 0), many_columns())


def print_setting(tap):
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    print("the application sees", getenv(b"FI_MR_CACHE_MONITOR"), flush=True)


@pytest.mark.parametrize("asked", ["", "userfaultfd"])
def test_the_registration_cache_is_off_unless_it_is_asked_for(job, asked):
    """libfabric's own log says what it has read, in the tap and in the stager."""
    job.configure(FABRIC)
    settings = ["FI_LOG_LEVEL=info", *[f"FI_MR_CACHE_MONITOR={asked}"] * bool(asked)]
    said = job.command("env", *settings, "ds", "run", "--", *job.application(print_setting, 1))
    assert re.findall(r"var mr_cache_monitor=(\S+)", said) == [asked or "disabled"] * 2, said
    assert f"the application sees {asked.encode() or None}" in said


def test_a_named_provider_is_used(job):
    job.configure(FABRIC + "staging.provider = 'tcp;ofi_rxm'" + BOX + TAILS)
    said = run(job, "env", "FI_OFI_RXM_BUFFER_SIZE=1024", "FI_PROVIDER=tcp,ofi_rxm")
    assert_pulled(job, said)


@pytest.mark.parametrize(
    "provider, cause",
    [
        ("tpc", r"has no provider 'tpc' on this host; it has .*tcp"),
        ("shm", "neither keys nor bounds"),
        ("SHM", "neither keys nor bounds"),
    ],
)
def test_a_wrong_provider_stops_the_job_before_it_starts(job, provider, cause):
    job.configure(f"[staging]\nprovider = '{provider}'\n")
    said = job.command("ds", "run", "--", "touch", "started", status=1)
    assert re.search(r"ds.toml:2:\d+: error: .*" + cause, said), said
    assert not (job.folder / "started").exists()


def test_ranks_that_lack_the_provider_and_tcp_lose_nothing(job):
    job.configure(FABRIC + "staging.provider = 'tcp'" + BOX + TAILS)
    said = job.command("ds", "run", "--", *strict("efa"), *job.application(write_steps))
    assert re.search(r"rank 1 writes to a log.*ds.toml:2:.*no provider 'tcp'", said), said
    job.assert_box_and_tails()


def test_a_stager_that_lacks_the_ranks_provider_loses_nothing(job):
    job.configure(FABRIC + BOX + TAILS)
    ranks = ["env", "-u", "LD_LIBRARY_PATH", *job.application(write_steps)]
    said = job.command(*strict("efa"), "ds", "run", "--", *ranks)
    assert re.search(r"rank 1 writes to a log.* has no provider '(net|tcp)'", said), said
    job.assert_box_and_tails()


def test_a_site_may_allow_only_a_provider_that_we_do_not_know(job):
    job.configure(FABRIC + BOX + TAILS)
    # The stand-in needs the real ones too.
    assert_pulled(job, run(job, *strict("opx"), "FI_PROVIDER=opx,net,tcp"))


LIKE_CXI = "cxi endpoint allocated prov_key"
CXI = FABRIC + "staging.provider = 'cxi'\n"


def slingshot(vnis):
    """What Slurm gives a job step."""
    return f"SLINGSHOT_VNIS={vnis}", "SLINGSHOT_DEVICES=cxi3,cxi1", "SLINGSHOT_SVC_IDS=5,8"


def run_in_two_steps(job, stagers, ranks, demands=LIKE_CXI, flags=()):
    application = ["env", *slingshot(ranks), *job.application(write_steps, 4)]
    return job.command(
        *strict(demands), *slingshot(stagers), "ds", "run", *flags, "--", *application
    )


def test_on_slingshot_two_steps_meet_in_the_jobs_network(job):
    job.configure(CXI + BOX + TAILS)
    said = run_in_two_steps(job, "101,100", "102,100")
    assert "over libfabric" in said and "warning" not in said, said
    job.assert_box_and_tails(4)
    assert set(re.findall(r"on the card (\w+)", said)) <= {"cxi1", "cxi3"}
    # Only as each tap closes; any other would have held up ds_end.
    assert said.count("a wait was not ended") == 4, said


@pytest.mark.parametrize("stagers", ["1", "2"])
def test_a_path_that_does_not_work_falls_back_to_tcp_with_one_warning(job, stagers):
    job.configure(CXI + BOX + TAILS)
    said = run_in_two_steps(job, "101", "102", LIKE_CXI + " tcp_too", ["--stagers", stagers])
    (warning,) = re.findall("ds: warning.*", said)
    assert re.search("fall back to .*'(net|tcp)'.*cannot read over 'cxi'.*job_vni", warning)
    assert "over libfabric" in said and "logs" not in said, said
    job.assert_box_and_tails(4)


def test_a_hosts_ranks_spread_over_its_cards(job):
    job.configure(CXI + BOX + TAILS)
    ranks = [
        shlex.join(["env", f"SLURM_LOCALID={rank}", *job.application(write_steps, 4, [rank])])
        + f" 2> cards.{rank} &"
        for rank in range(4)
    ]
    job.command(*strict(LIKE_CXI), "ds", "run", "--", "sh", "-c", " ".join(ranks) + " wait")
    for rank in range(4):
        assert f"on the card cxi{rank}" in (job.folder / f"cards.{rank}").read_text()
    job.assert_box_and_tails(4)
