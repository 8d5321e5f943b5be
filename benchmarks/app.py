"""How soon `densa app` opens, how fast its playground runs, and how soon its controls answer.

python benchmarks/app.py [opening] [playing] [controls]

It needs Playwright, and `chromium` on PATH. The browser is headless and already open.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl
import psutil
from playwright.sync_api import BrowserContext, Page, sync_playwright

SECONDS_PLAYED, REPEATS = 5, 10

# A frame counts only if it shows a later epoch than the one before.
COUNT_FRAMES = """async seconds => {
  const epoch = () => Number(document.getElementById("epoch").textContent.replaceAll(",", ""));
  document.getElementById("play").click();
  let [frames, last] = [0, 0];
  for (const end = performance.now() + 1000 * seconds; performance.now() < end; ) {
    await new Promise(requestAnimationFrame);
    if (epoch() > last) [frames, last] = [frames + 1, epoch()];
  }
  document.getElementById("play").click();
  return [frames, last];
}"""

# Milliseconds from the event until the frame that shows densa's answer has been painted.
TIME_CONTROL = """async ([control, value, result]) => {
  const [element, start] = [document.querySelector(control), performance.now()];
  if (value === null) element.click();
  else {
    element.value = value;
    for (const kind of ["input", "change"]) element.dispatchEvent(new Event(kind));
  }
  await Promise.resolve(); // The page redraws.
  await new Promise(resolve => {
    const observer = new MutationObserver(() => {
      if (document.querySelector(result.replace("VALUE", value))) resolve(observer.disconnect());
    });
    observer.observe(document.body, { attributes: true, subtree: true });
  });
  await new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - start;
}"""

# The control, the values that it takes in turn (None is a click), and what shows its answer.
ANSWERED = "[aria-busy=false]"
PAUSED = {
    "one epoch": ("#one-epoch", [None], f"#playground{ANSWERED}"),
    "one row": ("#one-row", [None], f"#playground{ANSWERED}"),
    "follow a row": ("#row", [5, 9], f"#playground{ANSWERED}"),
    "data": ("#data", ["moons", "spiral"], f"#playground{ANSWERED}"),
}
PLAYING = {"units, while playing": ("#units-1", [9, 8], "#network[aria-label*='2, VALUE,']")}
FORM = {
    "a row's prediction": ("#one .fields input", [20, 40], f"#answer{ANSWERED}"),
    "a row's reasons": ("#one .fields input", [10, 30], f"#reasons{ANSWERED}"),
    "use a column": ("#columns input:enabled", [None], f"#table {ANSWERED}"),
}


@contextmanager
def opened(browser: BrowserContext) -> Iterator[tuple[Page, psutil.Process, float]]:
    """The playground, its server, and the seconds from the command until all of it was drawn."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-m", "densa", "app", "--port", "0", "--no-browser"]
    page, start = browser.new_page(), time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with psutil.Popen(command, env=environment, text=True, **pipes) as server:
        try:
            page.goto(f"{server.stdout.readline().strip()}#playground")
            page.wait_for_function("() => document.querySelector('#trace table')")
            yield page, server, time.perf_counter() - start
        finally:
            page.close()
            server.terminate()


def cpu_seconds(*processes: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def opening(browser: BrowserContext) -> None:
    runs = []
    for _ in range(4):
        with opened(browser) as (_, server, seconds):
            runs.append((seconds, cpu_seconds(server)))
    seconds, cpu = np.median(runs[1:], axis=0)  # The first run compiles.
    print(f"usable after {seconds:.2f} s, with {cpu:.2f} s of the server's CPU time")


def playing(browser: BrowserContext) -> None:
    with opened(browser) as (page, server, _):
        page.get_by_role("img", name="A network of 2, 8, 8, 1 units").wait_for()
        others = [own for own in psutil.Process().children(recursive=True) if own != server]
        before = np.array([cpu_seconds(server), cpu_seconds(*others)])
        frames, epochs = page.evaluate(COUNT_FRAMES, SECONDS_PLAYED)
        ours, theirs = 1000 * ([cpu_seconds(server), cpu_seconds(*others)] - before) / frames
    print(f"{frames / SECONDS_PLAYED:.0f} frames and {epochs / SECONDS_PLAYED:.0f} epochs a second")
    print(f"CPU time for a frame: {ours:.1f} ms in the server, {theirs:.1f} ms in the browser")


def time_controls(page: Page, server: psutil.Process, chosen: dict) -> None:
    page.bring_to_front()
    for name, (control, values, result) in chosen.items():
        times, before = [], cpu_seconds(server)
        for n in range(REPEATS):
            times.append(page.evaluate(TIME_CONTROL, [control, values[n % len(values)], result]))
            page.wait_for_timeout(100)
        cpu = 1000 * (cpu_seconds(server) - before) / REPEATS
        cost = "" if chosen is PLAYING else f", server's CPU time {cpu:.0f}"
        print(f"  {name}: median {statistics.median(times):.0f}, worst {max(times):.0f}{cost} ms")


def start_long_fit(page: Page) -> None:
    X = pl.DataFrame(np.random.default_rng(0).normal(size=(300_000, 20)).round(3))
    text = X.with_columns(y=X[:, 0] * X[:, 1] > 0).write_csv()
    with page.expect_file_chooser() as asked:
        page.get_by_role("button", name="Open a table").click()
    asked.value.set_files({"name": "long.csv", "mimeType": "text/csv", "buffer": text.encode()})
    page.locator("#table-target").select_option("y")
    page.get_by_role("button", name="Train", exact=True).click()
    page.locator("#train-left", has_text="left").wait_for()


def controls(browser: BrowserContext) -> None:
    with opened(browser) as (playground, server, _):
        form, fitting = browser.new_page(), browser.new_page()
        for page in (form, fitting):
            page.goto(playground.url.partition("#")[0] + "#predict")
        form.get_by_role("button", name="sample: churn").click()
        form.get_by_role("button", name="Train", exact=True).click()
        form.locator("#reasons .reason").first.wait_for()
        for title in ("with no fit", "while a fit runs"):
            print(title)
            if title != "with no fit":
                start_long_fit(fitting)
            time_controls(playground, server, PAUSED)
            playground.click("#play")
            time_controls(playground, server, PLAYING)
            playground.click("#play")
            time_controls(form, server, FORM)
        if not fitting.get_by_role("progressbar").count():
            sys.exit("The fit ended before the controls had been timed. Give it more rows.")


SECTIONS = {job.__name__: job for job in (opening, playing, controls)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    sections = parser.parse_args().sections
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        context = chromium.new_context(viewport={"width": 1366, "height": 800})
        context.set_default_timeout(180_000)
        for section in sections:
            SECTIONS[section](context)
