"""Times the flame graph page of a recording with many distinct stacks, in Chromium."""
import time

from browser import Browser
from inputs import STACK_COUNTS, make_many_stacks
from results import RESULTS, print_table, write_json
from synthetic_recordings import export

ACTIONS = {"inverted view": "byId('show-inverted').click()", "flame graph": "byId('show-top-down').click()",
           "search": "search.value = 'tree'; search.dispatchEvent(new Event('input'))",
           "redraw": "graph.dispatchEvent(new Event('scroll'))", "table": "byId('show-table').click()"}
# Draws at once, and reads a pixel back, so that the time holds all the work and no wait for the next frame.
TIMING_SCRIPT = """requestAnimationFrame(() => setTimeout(() => {
    const start = performance.now(), frames = [], request = requestAnimationFrame;
    window.requestAnimationFrame = (draw) => frames.push(draw);
    %s;
    frames.forEach((draw) => draw());
    canvas.getContext('2d').getImageData(0, 0, 1, 1);
    document.body.offsetHeight;
    window.requestAnimationFrame = request;
    arguments[0](performance.now() - start);
}))"""


def time_page(directory):
    export(directory, "html")
    path = directory / "profile.html"
    with Browser() as browser:
        start = time.perf_counter()
        browser.open(path, 1600, 900)
        figures = {"MB": round(path.stat().st_size / 1e6, 1), "load": round(1000 * (time.perf_counter() - start))}
        for name, script in ACTIONS.items():
            figures[name] = round(browser.driver.execute_async_script(TIMING_SCRIPT % script))
    return figures


def main():
    figures = {count: time_page(make_many_stacks(count)) for count in STACK_COUNTS}
    print_table("The page's size, and milliseconds", ["Stacks", "MB", "load", *ACTIONS],
                [[f"{count:,}", *page.values()] for count, page in figures.items()])
    write_json(RESULTS / "flame_page.json", figures)


if __name__ == "__main__":
    main()
