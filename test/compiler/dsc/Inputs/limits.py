"""Past each limit, dsc names it; just below, it compiles."""

import pathlib
import subprocess


def record(body):
    return "input { double x; } record { " + body + " emit(); }"


def doubling(first, next_one, levels):
    return first + "".join(next_one.format(n=n + 1, m=n) for n in range(levels))


def macros(levels):
    chain = doubling("#define M0 ;\n", "#define M{n} M{m} M{m}\n", levels)
    return chain + record(f"M{levels}")


def calls(levels, times):
    step = "double f{n}(double x) {{ return " + " + ".join(["f{m}(x)"] * times) + "; }}\n"
    chain = doubling("double f0(double x) { return x; }\n", step, levels)
    return chain + record(f"if (f{levels}(input.x)) return;")


def nested(opening, core, closing, levels):
    return opening * levels + core + closing * levels


def recalling(feature, value):
    return f"feature {feature}; param double p;" + record("") + f"specialize {{ p = {value}; }}"


WIDE = "histogram f(1024, 0, 1)"

CASES = [
    # A source for a size, a size that is allowed, one that is not, and the message.
    (lambda n: "//" + "x" * n + "\n" + record(""), 10**6, 2**20, "1048576 bytes"),
    (lambda n: record(nested("(", "input.x", ")", n) + ";"), 200, 10**5, "256 levels"),
    (lambda n: record(nested("{", "", "}", n)), 200, 10**5, "256 levels"),
    (lambda n: record(nested("if (input.x) ", ";", "", n)), 200, 10**4, "256 levels"),
    (lambda n: record("input.x" + " + 1" * n + ";"), 900, 10**5, "1024 levels"),
    (macros, 10, 60, "1048576 tokens"),
    (lambda n: "#define F(x) x\n" + record(nested("F(", ";", ")", n)), 200, 300, "limit of 256"),
    (lambda n: calls(n, 2), 8, 60, "20000 operations"),
    (lambda n: calls(n, 1), 200, 10**4, "1024 levels"),
    (lambda n: record(f"char a[{n}]; a[1] = 1;"), 2**16, 2**40, "65536 scalars"),
    (lambda n: f"feature quantiles q[{n}];" + record(""), 256, 257, "256 quantile features"),
    (lambda n: recalling("moments f", f"previous(f, {n}).mean"), 1024, 1025, "1 to 1024"),
    (lambda n: recalling(WIDE, f"previous(f, {n}).counts[0]"), 16, 17, "16384 values"),
    (lambda n: '#include "op.ds"\n' * n + record(""), 0, 2, "limit of 32"),
    (lambda n: record("oops;" * n), 0, 10**5, "too many errors"),
]

for source, allowed, refused, message in CASES:
    for size, status in (allowed, 0), (refused, 1):
        pathlib.Path("op.ds").write_text(source(size))
        result = subprocess.run(
            ["dsc", "op.ds", "--emit=obj", "-o", "op.o"],
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == status, (message, size, result.stderr[:500])
    assert message in result.stderr, result.stderr[:500]
