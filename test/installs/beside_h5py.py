"""Uses the wheel's HDF5 and h5py's in turn, in one process and with the same plugins."""

import dataservices as ds
import h5py
import hdf5plugin
import numpy as np

# With HDF5_PLUGIN_PATH set, h5py can otherwise read with these but not write.
hdf5plugin.register(force=True)
wave = np.load("wave.npy")
for service, codec in (
    ("sz3", hdf5plugin.SZ3(absolute=0.01)),
    ("zfp", hdf5plugin.Zfp(accuracy=0.01)),
):
    with h5py.File(f"out/{service}/step-00000000.h5") as file:
        ours = ds.Reader("out", service)[0]["T"]
        assert 0 < abs(ours - wave).max() <= 0.01
        assert np.array_equal(file["T"][...], ours)
    with h5py.File("own.h5", "w") as file:
        file.create_dataset("T", data=wave, **codec)
    with h5py.File("own.h5") as file:
        assert 0 < abs(file["T"][...] - wave).max() <= 0.01
assert ds.compile("std:magnitude")({"v": np.array([[3.0, 4, 12]])})["magnitude"] == 13
