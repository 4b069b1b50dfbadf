# A disk that fills: an error that says so, and no file that looks whole.
# REQUIRES: namespaces
# RUN: unshare --mount %python %s %t

from harness import assert_fields, atoms, main


def write_too_much(tap):
    tap.write(0, atoms(0, 0))
    tap.write(1, atoms(0, 1, 100_000))


def test_a_step_that_fits_nowhere(job):
    job.out.mkdir()
    job.command("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", "out")
    said = job.run(write_too_much, ranks=1, status=3)
    assert "step-00000001.h5': No space left on device" in said
    assert "ds_finalize: cannot write" in said and "could not be stored whole: 1\n" in said
    assert "stager ended" not in said
    assert list((job.out / "atoms").iterdir()) == [job.path("atoms", 0)]
    assert_fields(job.step("atoms", 0), atoms(0, 0))


def test_a_read_only_folder_stops_the_job_before_it_starts(job):
    job.out.mkdir()
    job.command("mount", "-t", "tmpfs", "-o", "ro", "tmpfs", "out")
    job.configure("\noutput = 'out'")
    said = job.command("ds", "run", "--", "touch", "started", status=1)
    assert said.startswith("ds.toml:2:10: error: ") and "Read-only file system" in said
    assert not (job.folder / "started").exists()


main()
