# SZ3 and ZFP, as h5py reads them with hdf5plugin.

import dataservices as ds
import numpy as np
import pytest
from harness import Patch, divide
from other_readers import WITH_OTHER_TOOLS, equal

pytestmark = WITH_OTHER_TOOLS

ERROR = 1e-3


@pytest.fixture(autouse=True)
def filters(monkeypatch):
    import hdf5plugin

    monkeypatch.setenv("HDF5_PLUGIN_PATH", hdf5plugin.PLUGIN_PATH)
    return hdf5plugin


def turbulence(shape, seed=1):
    """With Kolmogorov's spectrum, and a range of 1."""
    k = np.sqrt(sum(each**2 for each in np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij")))
    noise = np.fft.fftn(np.random.default_rng(seed).normal(size=shape))
    field = np.fft.ifftn(noise * (k + 1e-3) ** (-11 / 6) * np.exp(-((8 * k) ** 2))).real
    return field / np.ptp(field)


def make_fields():
    smooth = turbulence((33, 40, 50))
    wild = smooth.copy()
    wild[3, 4, 5:8] = np.nan, np.inf, -np.inf
    return {
        "T": smooth,
        "E/x": smooth[:1].astype("f4"),
        "wild": wild,
        # The fill lies among the values, and some are a hair from it.
        "land": np.where(smooth > 0.1, 0.0625, smooth),
        "huge": (smooth * 1e9).astype("f4"),
        "kinds": (smooth * 100).astype("i4"),
        "exact": smooth,
        "tiny": smooth[:2, :2, :2],
        "deep": smooth.reshape(3, 11, 4, 10, 50),
        "lon": smooth[0, 0],
    }


def write_fields(tap):
    fields = {
        name: [Patch(whole, box) for box in divide(whole.shape, 2, tap.ranks)[tap.rank]]
        for name, whole in make_fields().items()
    }
    fields["v"] = np.array_split(turbulence((1000, 3)), tap.ranks)[tap.rank]
    tap.write(0, fields, {"land/_FillValue": 0.0625})


def configure(job, codec, settings=""):
    job.configure(
        f"""{settings}
        [service.small]
        input = "atoms"
        compression."*" = {{ codec = "{codec}", error = {ERROR} }}
        compression.E = {{ codec = "{codec}", error = {10 * ERROR} }}
        compression.exact = "zstd"
        compression.nosuch = "none"
        """
    )


@pytest.mark.parametrize("settings", ["", "staging.stagers = 2"])
@pytest.mark.parametrize("codec", ["sz3", "zfp"])
def test_the_bound_holds(job, codec, settings):
    configure(job, codec, settings)
    assert "names 'nosuch', which is no field" in job.run(write_fields)
    file, step = job.step("small", 0), ds.Reader(job.out, "small")[0]
    given = make_fields() | {"v": turbulence((1000, 3))}
    for name, values in given.items():
        found = file[name][...]
        assert found.dtype == values.dtype and found.tobytes() == step[name].tobytes()
        bound = 0 if name in ("kinds", "exact", "lon") else ERROR * (10 if name == "E/x" else 1)
        assert file[name].attrs.get("compression_error", 0) == bound
        np.testing.assert_allclose(found.astype("f8"), values, rtol=0, atol=bound)
        if name in ("T", "E/x", "v"):
            assert np.abs(found - values).max() > bound / 100, name
    equal(file["land"][...] == 0.0625, given["land"] == 0.0625)

    job.command("ds", "verify", "out")
    most = float(file["T"][...].max())
    assert most != given["T"].max()
    assert "small" in job.command("ds", "query", "out", f"max(T) == {most!r}")


@pytest.mark.parametrize("error", [1e-3, 1e-5])
def test_it_is_about_as_small_as_sz3_makes_it(job, filters, error):
    import h5py

    field = turbulence((131, 130, 129))
    with h5py.File(job.folder / "plain.h5", "w") as file:
        file["T"] = field
    with h5py.File(job.folder / "own.h5", "w") as file:
        own = file.create_dataset(
            "T", data=field, chunks=field.shape, **filters.SZ3(absolute=error)
        )
        file.flush()
        own_bytes = own.id.get_storage_size()
    job.configure(
        f"[service.small]\ninput = 'a'\ncompression = {{ codec = 'sz3', error = {error} }}"
    )
    job.command("ds", "apply", "-c", "ds.toml", "--service", "small", "plain.h5")
    assert job.step("small", 0)["T"].id.get_storage_size() < 1.1 * own_bytes

    job.command("ds", "apply", "-c", "ds.toml", "--service", "small", "out/small", "-o", "twice")
    twice = ds.Reader(job.folder / "twice", "small")[0]
    assert twice.attrs["T/compression_error"] == 2 * error


@pytest.mark.parametrize("codec", ["sz3", "zfp"])
def test_apply_takes_a_codec_and_its_bound(job, filters, codec):
    import h5py

    field = turbulence((32, 32, 32))
    with h5py.File(job.folder / "plain.h5", "w") as file:
        file["T"] = field
    apply = "ds", "apply", "plain.h5", "--service", "small", "-o", "out", "--compression"
    assert "needs an --error" in job.command(*apply, codec, status=1)
    assert "takes no --error" in job.command(*apply, "zstd", "--error", "0.01", status=1)
    job.command(*apply, codec, "--error", "0.01")
    stored = job.step("small", 0)["T"]
    assert 0 < np.abs(stored[...] - field).max() <= 0.01
    assert stored.id.get_storage_size() < field.nbytes / 2


def test_a_codec_that_is_missing_stops_the_job_before_it_starts(job):
    configure(job, "sz3")
    said = job.command("env", "HDF5_PLUGIN_PATH=.", "ds", "run", "--", "touch", "began", status=1)
    assert "filter for 'sz3', which is not in $HDF5_PLUGIN_PATH" in said
    assert not (job.folder / "began").exists()


@pytest.mark.parametrize(
    "keys, message",
    [
        ("compression = 'sz3'", "'sz3' needs an 'error' above 0"),
        ("compression.T = { codec = 'zfp', error = -1 }", "'zfp' needs an 'error' above 0"),
        ("compression.T = { codec = 'zfp', error = nan }", "'zfp' needs an 'error' above 0"),
        ("compression.T = { codec = 'zstd', error = 1 }", "takes no 'error'"),
        ("compression.T = { error = 1 }", "'codec'"),
        ("compression.T = { codec = 'zfp', error = 1 }\nvtkhdf = true", "VTK cannot read"),
        ("compression.T = { codec = 'zfp', error = 1 }\nsort = 'T'", "'sort' would not hold"),
        ("compression.T = 'zstd'\nstore = 'series'", "needs a file for each step"),
    ],
)
def test_mistakes(job, keys, message):
    job.configure(f"[service.small]\ninput = 'atoms'\n{keys}")
    assert message in job.command("ds", "run", "--", "true", status=1)
