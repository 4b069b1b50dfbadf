# `ds report`, as Chromium shows it.

import contextlib
import json
import shutil

import numpy as np
import pytest
from harness import BOX, STEPS, TAILS, Patch, atoms, in_box, save, speed, whole_step, write_steps

pytestmark = pytest.mark.needs("browser")


@contextlib.contextmanager
def opened(job, page="out/report.html"):
    """Also checks that the page asks for nothing, and that its script never fails."""
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in "headless", "no-sandbox", "disable-dev-shm-usage", "window-size=1200,900":
        options.add_argument("--" + flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    # Away from its folder, as if it had been sent to someone.
    copy = shutil.copy(job.folder / page, job.folder / "sent.html")
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as tab:
        tab.get(copy.as_uri())
        yield tab
        assert not tab.get_log("browser")
        events = [json.loads(each["message"])["message"] for each in tab.get_log("performance")]
        requests = [each["params"] for each in events if each["method"].endswith("WillBeSent")]
        own = [each["request"]["url"] for each in requests if each["documentURL"] == copy.as_uri()]
        assert [url for url in own if not url.startswith("data:")] == [copy.as_uri()]
        assert not find(tab, '[d*="NaN"], [points*="NaN"], [x="NaN"], [y="NaN"], [height="NaN"]')
        assert not {"NaN", "undefined", "null", "false"} & set(texts(tab, "main")[0].split())


def find(tab, selector):
    return tab.find_elements("css selector", selector)


def texts(tab, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)"
    return tab.execute_script(script, selector)


def rows(tab, section):
    cells = "[...row.cells].map(cell => cell.textContent)"
    return tab.execute_script(
        f"return [...document.querySelectorAll('#{section} tbody tr')].map(row => {cells})"
    )


def hover(tab, element, across=0.0, down=0.0):
    """What the tip says, that far from the element's middle as shares of its size."""
    from selenium.webdriver import ActionChains

    script = "arguments[0].scrollIntoView({block: 'center'});"
    box = tab.execute_script(script + "return arguments[0].getBoundingClientRect()", element)
    offset = int(across * box["width"]), int(down * box["height"])
    ActionChains(tab, duration=0).move_to_element_with_offset(element, *offset).perform()
    return find(tab, "#tip")[0].text


def chart(tab, label):
    return find(tab, f'svg[aria-label="{label}"]')[-1]


def spans(tab):
    return [span.get_attribute("aria-label") for span in find(tab, ".span")]


def pause_twice(tap):
    for step in STEPS:
        if step in (10, 21):
            tap.flush()
            tap.meet(f"at-{step}")
        tap.write(step, atoms(tap.rank, step))


def test_a_steered_job(job):
    job.configure("staging.stagers = 2" + BOX + "place = 'tap'" + TAILS + "place = 'stager'")
    job.start(pause_twice, ranks=3)
    job.await_ranks("at-10", 3)
    job.command("ds", "set", "out", "box", "--place", "stager")
    job.release("at-10")
    job.await_ranks("at-21", 3)
    job.command("ds", "push", "out", "box", "std:box")
    job.command("ds", "signal", "out", "crack")
    job.release("at-21")
    job.finish()
    assert job.command("ds", "report", "out") == "out/report.html\n"

    steps = [whole_step(step, 3) for step in STEPS]
    seen = sum(len(fields["id"]) for fields in steps)
    kept = sum(len(in_box(fields)["id"]) for fields in steps)
    with opened(job) as tab:
        box = rows(tab, "saved")[0]
        assert box[:5] == ["box", "6", f"{seen:,}", f"{kept:,}", f"{100 * kept / seen:.3g} %"]
        assert box[5] == f"{seen * 56 / 1e6:.3g} MB"
        stored = sum(path.stat().st_size for path in job.out.glob("box/*.h5"))
        assert box[7] == f"{100 - 100 * stored / (seen * 56):.3g} %"

        assert spans(tab) == ["v1 · tap", "v1 · stager", "v2 · stager", "v1 · stager"]
        assert "steps 10 to 20, 2 stored" in hover(tab, find(tab, ".span")[1])
        changes = [row[1:] for row in rows(tab, "timeline")]
        assert changes[0] == ["after 5", "box v1", "place = stager", "ds set"]
        assert changes[1] == ["after 20", "box v2", "now runs box", "ds push"]
        assert changes[2][2] == "event crack"

        speeds = speed(steps[-1])
        tip = hover(tab, chart(tab, "speeds"), 0.45)
        assert f"step 100\nmean {speeds.mean():.6g}, σ {speeds.std():.6g}" in tip
        assert f"max {speeds.max():.6g}\ncount {len(speeds)}" in tip

        find(tab, "input[type=range]")[0].send_keys("\ue012")  # The left arrow.
        assert texts(tab, "output") == ["step 21"]
        speeds, cut = speed(steps[-2]), job.step("tails", 21)["ds/operators/tails/params/cut"][()]
        counts, _ = np.histogram(speeds[speeds < cut], 64, (0, cut))
        heights = np.array([float(b.get_attribute("height")) for b in find(tab, "#service-1 .bar")])
        assert np.allclose(heights / heights.max(), counts / counts.max(), atol=0.01)
        assert f"step 21\ncut = {cut:.15g}" == hover(tab, chart(tab, "cut"), -0.2)

        (path,) = job.out.glob(".ds/runs/*/metrics.jsonl")
        lines = [json.loads(line) for line in path.read_text().splitlines()]
        slowest = {line["step"]: line["by_time"][-1] for line in lines if line["kind"] == "output"}
        tiles = find(tab, ".tile svg")
        assert len(tiles) == len(STEPS) and len(find(tab, "#ranks .bar")) == 3
        for step, tile in zip(STEPS, tiles):
            assert hover(tab, tile, down=-0.4).startswith(f"step {step}\nrank {slowest[step]}:")


MARKUP = "<img src=x onerror=alert(1)>&amp;\"'{{script}}é"
SOURCE = """// </script><script>alert(2)</script><!-- {{data}} </pre><b>
input { double x[3]; }
feature moments nothing;
feature moments huge[2];
feature histogram backwards(4, 1, 0);
feature histogram fine[2](1000, 0, 1);
record {
  observe(huge[0], 1 / (input.x[0] - input.x[0]));
  observe(huge[1], 1e308 * (2 * input.x[0] - 1));
  observe(backwards, input.x[0]);
  observe(fine[0], input.x[0]);
}
"""


def write_to_markup(tap):
    stream = tap.open(MARKUP + "2")
    stream.write(0, atoms(tap.rank, 0))
    write_steps(tap)
    tap.signal(MARKUP)


def test_names_and_sources_stay_text(job):
    service = f"[service.{json.dumps(MARKUP)}]\ninput = 'atoms'\noperators = ['<i>.ds']"
    job.configure(service, **{"<i>": SOURCE})
    job.run(write_to_markup)
    job.out.rename(job.folder / "<u>out")
    job.command("ds", "report", "<u>out/", "-o", "page.html")
    with opened(job, "page.html") as tab:
        assert texts(tab, "h1") == ["<u>out"] and tab.title.startswith("<u>out")
        assert [row[0] for row in rows(tab, "saved")] == [MARKUP, MARKUP + "2"]
        assert texts(tab, "pre") == [SOURCE] and texts(tab, "summary code") == ["<i>"]
        assert rows(tab, "timeline")[0][3] == f"event {MARKUP}"
        assert hover(tab, find(tab, ".span")[0]).startswith(MARKUP)
        assert not find(tab, "img, u, pre *, summary i") and len(find(tab, "script")) == 2


def test_a_folder_from_apply_with_a_damaged_file(job):
    inputs = [save(job, f"{step}.h5", whole_step(step), step=step) for step in STEPS]
    job.command("ds", "apply", "std:tails", *inputs, "-o", "out")
    job.path("tails", 5).write_bytes(b"not HDF5")
    assert "step-00000005.h5': it is not a whole HDF5" in job.command(
        "ds", "report", "out", status=1
    )
    good = [step for step in STEPS if step != 5]
    seen = sum(len(whole_step(step)["id"]) for step in good)
    kept = sum(len(job.step("tails", step)["id"]) for step in good)
    with opened(job) as tab:
        assert rows(tab, "saved")[0][:4] == ["tails", "5", f"{seen:,}", f"{kept:,}"]
        assert spans(tab) == ["v1 · offline"]
        assert "step-00000005.h5" in texts(tab, ".warning")[0]
        assert f"mean {speed(whole_step(100)).mean():.6g}" in hover(tab, chart(tab, "speeds"), 0.45)
        assert "No job has recorded write times" in texts(tab, "#ranks")[0]


def carry_on(tap):
    for step in 200, 300:
        tap.write(step, atoms(tap.rank, step))


def test_several_runs_in_one_folder(job):
    job.configure(BOX + "place = 'tap'")
    job.run(write_steps)
    job.configure("tap.method = 'log'" + BOX + "place = 'stager'\nkeep_last = 1")
    job.run(carry_on, ranks=3)
    job.command("ds", "report", "out")
    seen = sum(len(whole_step(step)["id"]) for step in STEPS)
    seen += sum(len(whole_step(step, 3)["id"]) for step in (200, 300))
    with opened(job) as tab:
        assert rows(tab, "saved")[0][:3] == ["box", "8", f"{seen:,}"]
        assert [label.split(" · ")[0] for label in spans(tab)][:2] == ["run 1", "run 2"]
        assert len(rows(tab, "runs")) == 2 and len(find(tab, ".tile")) == len(STEPS)
        assert "The folder now holds 1 file." in texts(tab, "#service-0")[0]


def many_steps(tap):
    for step in range(2000):
        tap.write(step, atoms(tap.rank, step, count=20))


def test_a_long_run_makes_a_small_page_with_exact_totals(job):
    job.configure("sync = false" + TAILS)
    job.run(many_steps, ranks=1)
    job.command("ds", "report", "out")
    assert (job.out / "report.html").stat().st_size < 250_000
    with opened(job) as tab:
        assert rows(tab, "saved")[0][:3] == ["tails", "2,000", "40,000"]
        assert "drawn from 400 of the files" in texts(tab, "#service-0")[0]
        assert len(find(tab, ".tile")) == 36 and len(find(tab, "main *")) < 2000


def test_bad_input(job):
    assert "'out' is not an output folder" in job.command("ds", "report", "out", status=1)
    job.command("ds", "run", "--", "true")
    said = job.command("ds", "report", "out", "-o", "missing/page.html", status=1)
    assert "cannot write 'missing/page.html': No such file or directory" in said
    job.command("ds", "report", "out", "--samples", "1", status=2)
    job.command("ds", "report", "out")
    with opened(job) as tab:
        assert "No steps have been stored" in texts(tab, "main")[0]


def write_small_grids(tap):
    for step in range(4):
        fields = {
            "z": np.geomspace(1, 1000, 40),
            "density": np.arange(40.0) * step,
            "phase": np.arange(9.0 * 5).reshape(9, 5) + 100 * step,
            "<b>probes": np.array([1.0, 2.0, 3.0]) * step,
        }
        attrs = {"time": 0.5 * step, "density/dimensions": "z", "phase/dimensions": "x px"}
        attrs |= {"phase/origin": [10.0, -2.0], "phase/spacing": [10.0, 1.0]}
        tap.write(step, {name: Patch(grid) for name, grid in fields.items()}, attrs)


def test_profiles_maps_and_series(job):
    job.configure("[service.small]\ninput = 'atoms'\nstore = 'series'")
    job.run(write_small_grids, ranks=1)
    job.command("ds", "report", "out")
    with opened(job) as tab:
        assert hover(tab, chart(tab, "density"), 0.48) == "z 1000\ndensity 117"
        assert hover(tab, chart(tab, "phase"), 0.03, -0.04) == "x 50, px 0\nphase 322"
        assert hover(tab, chart(tab, "<b>probes"), 0.48) == "step 3, time 1.5\n[0] 3\n[1] 6\n[2] 9"
        assert not find(tab, 'svg[aria-label="z"]')
