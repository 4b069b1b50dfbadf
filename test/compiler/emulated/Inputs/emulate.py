"""emulate.py avx512|neon: runs kernels for that processor under an emulator, against NumPy.

Each kernel is called on two tiles, in a program with no C library. The driver and the math
library are not part of it.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
TRIPLE, CPU, NEEDED = {
    "avx512": ("x86_64-linux-gnu", "skylake-avx512", "%zmm"),
    "neon": ("aarch64-linux-gnu", "neoverse-n1", ".2d"),
}[sys.argv[1]]
GUEST, DATA, SCRATCH = 0x100000, 0x200000, 0x400000
# The last group is short, and so is a tile of its own.
SHORT = 7 if sys.argv[1] == "avx512" else 3
COUNT = 192 + SHORT
TILES = [(0, COUNT - SHORT), (COUNT - SHORT, SHORT)]
C_TYPES = {"u1": "uint8_t", "i2": "int16_t", "i4": "int32_t", "i8": "int64_t"}
C_TYPES |= {"f2": "_Float16", "f4": "float", "f8": "double"}

random = np.random.default_rng(5)
FIELDS = {
    "u": random.integers(0, 256, COUNT).astype("u1"),
    "s": random.integers(-999, 999, COUNT).astype("i2"),
    "k": random.integers(1, 9, COUNT).astype("i4"),
    "n": random.integers(-(2**60), 2**60, COUNT),
    "h": random.random(COUNT).astype("f2"),
    "f": random.random(COUNT).astype("f4"),
    "d": np.where(random.random(COUNT) < 0.05, np.nan, random.normal(0.5, 0.4, COUNT)),
    "x": random.random((COUNT, 3)),
}
u, s, k, n, h, f, d, x = FIELDS.values()
# No operator keeps the last record: it is the driver that copies a tile that is kept whole.
u[-1], f[-1], d[-1] = 0, 0.9, np.nan
speed = np.sqrt(x[:, 0] * x[:, 0] + x[:, 1] * x[:, 1] + x[:, 2] * x[:, 2])
steps = np.ceil(np.log2(u.astype(float) + 1)).astype("i4")

# The fields, a body that sets `output.y`, and what it should keep and compute.
OPERATORS = [
    (
        "uskn",
        "output.y = input.s / input.k; if (input.u & 1 && input.n > 0) emit();",
        (u & 1 == 1) & (n > 0),
        np.trunc(s / k).astype("i4"),
    ),
    (
        "hf",
        "output.y = input.h * input.f + 1; if (input.f < 0.7f && input.h > 0.2f) emit();",
        (f < np.float32(0.7)) & (h > np.float32(0.2)),
        h.astype("f4") * f + np.float32(1),
    ),
    (
        "dx",
        "for (int i = 0; i < 3; i++) output.y += input.x[i] * input.x[i];"
        "output.y = sqrt(output.y); if (input.d < 0.9 && output.y > 0.8) emit();",
        (d < 0.9) & (speed > 0.8),
        speed,
    ),
    (
        "uk",
        "const int table[9] = {0, 5, 3, 8, 1, 7, 2, 6, 4};"
        "for (int left = input.u; left; left >>= 1) output.y++;"
        "if (output.y > table[input.k]) emit();",
        steps > np.array([0, 5, 3, 8, 1, 7, 2, 6, 4])[k],
        steps,
    ),
]
OBSERVER = """input { double d; } feature moments all, some; feature histogram bins(8, 0, 1);
record { observe(all, input.d); observe(bins, input.d); if (input.d > 0.5) observe(some, input.d); }
"""


def run(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


class Memory:
    def __init__(self):
        self.bytes, self.calls, self.listings = bytearray(), [], []

    def place(self, content):
        address = DATA + len(self.bytes)
        self.bytes += bytes(content) + bytes(64 - len(bytes(content)) % 64)
        return address

    def table(self, words):
        return self.place(np.array(words, "i8").tobytes())

    def read(self, address, dtype, count):
        return np.frombuffer(self.bytes, dtype, count, address - DATA)

    def call(self, source, pattern, inputs, columns, features=()):
        """Lays out an abi::Frame, and returns the address of its ServiceState."""
        name = f"kernel{len(self.calls)}"
        Path(f"{name}.ds").write_text(source)
        dsc = ["dsc", f"{name}.ds", "--triple", TRIPLE, "--cpu", CPU, "--pattern", pattern]
        self.listings.append(run(*dsc, "--emit=asm"))
        run(*dsc, "--emit=obj", "-o", f"{name}.o")
        sweep = re.search(r"sweep\d", self.listings[-1])[0]
        run("llvm-objcopy", f"--redefine-sym={sweep}={name}", f"{name}.o")
        state = self.table([0, 0, 2**63 - 1, 0, 0])
        places = [self.place(array.tobytes()) for array in inputs]
        tables = [self.table(each) for each in (columns, [0] * len(columns), [], features)]
        scratch = SCRATCH + 0x8000 * len(self.calls)
        for first, count in TILES:
            fields = self.table([at + array[:first].nbytes for at, array in zip(places, inputs)])
            words = [fields, *tables, state, 0, 0, scratch, first, count, 0, 0, 0, 256, 0]
            self.calls.append((name, self.table(words)))
        return state


def declare(name, array):
    return f"{C_TYPES[array.dtype.str[1:]]} {name}{'[3]' * (array.ndim - 1)};"


def add_filter(memory, pattern, names, body, kept, computed):
    inputs = [FIELDS[name] for name in names]
    source = f"input {{ {' '.join(map(declare, names, inputs))} }}"
    source += f" output {{ {declare('y', computed)} }} record {{ {body} }}"
    stored = [*inputs, computed]
    columns = [memory.place(bytes(array.nbytes + 64)) for array in stored]
    state = memory.call(source, pattern, inputs, columns)

    def check():
        assert 0 < kept.sum() < COUNT
        assert list(memory.read(state, "i8", 3)[::2]) == [kept.sum(), 2**63 - 1], (pattern, body)
        for column, array in zip(columns, stored):
            got = memory.read(column, array.dtype, array[kept].size)
            assert got.tobytes() == array[kept].tobytes(), (pattern, body, array.dtype)

    return check


def add_observer(memory):
    empty = np.zeros((9, 8))  # A range, then the rows of abi::Row.
    empty[3], empty[4] = np.inf, -np.inf
    moments = [memory.place(empty.tobytes()) for _ in range(2)]
    bins = memory.place(np.array([0, 1, 8] + [0] * 17, "f8").tobytes())
    memory.call(OBSERVER, "sparse", [d], [memory.place(b"")], [*moments, bins])

    def check():
        for address, counts in zip(moments, (~np.isnan(d), d > 0.5)):
            rows = memory.read(address, "f8", 72).reshape(9, 8)
            for lane in range(8):
                values = d[lane::8][counts[lane::8]]
                expected = [len(values), values.min(), values.max(), values.cumsum()[-1]]
                assert list(rows[[1, 3, 4, 5], lane]) == expected, lane
        inside = np.histogram(d[(d >= 0) & (d < 1)], 8, (0, 1))[0]
        expected = [(d < 0).sum(), *inside, (d >= 1).sum(), np.isnan(d).sum()]
        assert list(memory.read(bins + 64, "i8", 11)) == expected

    return check


def link(memory):
    Path("data.bin").write_bytes(memory.bytes)
    Path("data.s").write_text(
        ".globl calls, callsEnd, results, resultsEnd\n.data\n"
        'results: .incbin "data.bin"\nresultsEnd:\ncalls:\n'
        + "".join(f".quad {name}, {frame}\n" for name, frame in memory.calls)
        + "callsEnd:\n.bss\n.skip 0x100000\n"
    )
    Path("guest.ld").write_text(
        f"SECTIONS {{ . = {GUEST}; .text : {{ *(.start) *(.text*) }}"
        " . = ALIGN(0x10000); .rodata : { *(.rodata*) }"
        f" . = {DATA}; .data : {{ data.o(.data) }} .got : {{ *(.got) }}"
        f" . = {SCRATCH}; .bss : {{ *(.bss) }} }}"
    )
    clang = ["clang", f"--target={TRIPLE}", "-c"]
    run(*clang, "data.s")
    run(*clang, "-O1", "-ffreestanding", "-fno-stack-protector", HERE / "guest.c")
    objects = ["guest.o", "data.o", *{f"{name}.o" for name, _ in memory.calls}]
    run("ld.lld", "-T", "guest.ld", "-e", "start", "-z", "muldefs", *objects, "-o", "guest")


def run_in_bochs():
    run("clang", f"--target={TRIPLE}", "-c", HERE / "rom.s")
    run("llvm-objcopy", "-O", "binary", "-j", ".text", "rom.o", "rom.bin")
    # Bochs loads at most 128 KiB from one file.
    run("llvm-objcopy", "-O", "binary", "-j", ".text", "-j", ".rodata", "guest", "code.bin")
    run("llvm-objcopy", "-O", "binary", "-j", ".data", "guest", "data.bin")
    Path("bochsrc").write_text(
        "display_library: term\nmegs: 32\nlog: bochs.log\nport_e9_hack: enabled=1\n"
        "cpu: model=corei7_skylake_x, reset_on_triple_fault=0\npanic: action=fatal\n"
        "plugin_ctrl: speaker=0\nsound: driver=dummy\nromimage: file=rom.bin\n"
        f"vgaromimage: file=vga.bin\noptramimage1: file=code.bin, address={GUEST:#x}\n"
        f"optramimage2: file=data.bin, address={DATA:#x}\n"
    )
    Path("vga.bin").write_bytes(bytes(512))
    # It starts in its debugger, and takes a shutdown for a failure.
    return subprocess.run(
        ["bochs", "-q", "-f", "bochsrc"],
        input="continue\nquit\n",
        stdout=subprocess.PIPE,
        text=True,
        errors="replace",
        env={**os.environ, "TERM": "vt100"},
        timeout=300,
    ).stdout


def main():
    memory = Memory()
    checks = [add_observer(memory)]
    for pattern in ("sparse", "dense", "clustered"):
        checks += [add_filter(memory, pattern, *operator) for operator in OPERATORS]
    assert NEEDED in memory.listings[0]
    link(memory)
    printed = run_in_bochs() if sys.argv[1] == "avx512" else run("qemu-aarch64", "guest")
    written = bytes.fromhex("".join(re.findall(r"=([0-9a-f]{128})", printed)))
    assert len(written) == len(memory.bytes), printed[-2000:]
    memory.bytes = written
    for check in checks:
        check()


main()
