"""The HTML export, used in a browser."""
import pytest
from selenium.webdriver import Keys

from browser import Browser
from inline_stacks import find_innermost_address
from support import build
from synthetic_recordings import ANONYMOUS, export, make_context, make_named_stacks, make_recording, make_sample

MATCH_COLOR = [232, 121, 249, 255]
STACKS = [*make_named_stacks({"main;a;b;c": 40, "main;d;b;e": 25, "main;fib;fib;fib": 10, "main;fib": 5}),
          make_context("depth"), *make_named_stacks({"b;c": 20})]


@pytest.fixture(scope="module")
def browser():
    with Browser() as started:
        yield started


@pytest.fixture
def show_page(browser, tmp_path):
    def open_page(*lines, **window):
        export(make_recording(tmp_path, ("other", ANONYMOUS, "app"), *lines), "html")
        browser.open(tmp_path / "profile.html", **window)
        return browser
    yield open_page
    assert browser.read_console_errors() == []


def test_click_zooms_and_truncated_stacks_are_under_marker(show_page):
    page = show_page(*STACKS)
    assert "100 samples of cpu-clock" in page.get_text("summary")
    assert "80.0% of stacks reached the root" in page.get_text("summary")
    assert page.move_pointer(0.9, 1) == "[cut stacks] 20.00%, 20 samples"
    assert page.move_pointer(0.9, 3) == "c 20.00%, 20 samples, in app"
    assert page.move_pointer(0.1, 4).startswith("c 40.00%")
    assert page.read_pixel(0.1, 4)[3] and not page.read_pixel(0.9, 4)[3]
    assert page.move_pointer(0.5, 2, click=True).startswith("d 25.00%")
    assert page.move_pointer(0.1, 4).startswith("e 25.00%") and page.read_pixel(0.9, 4)[3]
    page["reset"].click()
    assert page.move_pointer(0.1, 4).startswith("c 40.00%")


def test_inverted_view_shows_only_sampled_paths(show_page):
    page = show_page(*STACKS)
    page["show-inverted"].click()
    assert [page.move_pointer(0.1, row).split(",")[0] for row in range(1, 5)] == \
        ["c 60.00%", "b 60.00%", "a 40.00%", "main 40.00%"]
    assert page.move_pointer(0.5, 3).startswith("[cut stacks] 20.00%")
    assert page.move_pointer(0.7, 3).startswith("d 25.00%")


def test_search_highlights_boxes_and_counts_each_sample_once(show_page):
    page = show_page(*STACKS)
    page.press("/", "FI")
    assert page.get_text("matches") == "Matches in 15.00%"
    assert page.read_pixel(0.7, 2) == MATCH_COLOR and page.read_pixel(0.1, 2) != MATCH_COLOR
    page.press(Keys.ESCAPE, "/^[ce]$/")
    assert page.get_text("matches") == "Matches in 85.00%"
    page.press(Keys.ESCAPE, "/(/")
    assert page.get_text("matches") == "Matches in 0.00%"


def test_table_sorts_and_links_to_graph(show_page):
    page = show_page(*STACKS)
    page["show-table"].click()
    assert page.get_text("by-total") == "Children (at least)"
    assert page.read_table()[:3] == [["60.00%", "60.00%", "60", "c", "app"], ["25.00%", "25.00%", "25", "e", "app"],
                                     ["15.00%", "15.00%", "15", "fib", "app"]]
    page["by-total"].click()
    assert [row[3] for row in page.read_table()[:2]] == ["b", "main"]
    page["by-name"].click()
    page["by-name"].click()
    assert [row[3] for row in page.read_table()] == ["main", "fib", "e", "d", "c", "b", "a"]
    page["rows"].find_element("xpath", ".//button[.='d']").click()
    page.wait_for_redraw()
    assert page.get_text("matches") == "Matches in 25.00%" and page.read_pixel(0.5, 2) == MATCH_COLOR


def test_keyboard_selects_subpixel_box(show_page):
    page = show_page(*make_named_stacks({"main;wide": 100000, "main;narrow;leaf": 1}))
    assert page.press(Keys.DOWN, Keys.ENTER, Keys.DOWN, Keys.RIGHT).startswith("narrow")
    assert page.press(Keys.ENTER, Keys.DOWN).startswith("leaf") and page["reset"].is_enabled()
    assert page.press(Keys.ESCAPE).startswith("all") and not page["reset"].is_enabled()


def test_pointer_selects_subpixel_box(show_page):
    page = show_page(*make_named_stacks({f"f{number}": 1 for number in range(2000)}))
    name = page.move_pointer(0.5, 1, click=True).split()[0]
    assert name.startswith("f") and page.move_pointer(0.9, 1).split()[0] == name


def test_box_widths_are_weighted_by_period_and_inlined_frames_are_marked(show_page, tmp_path):
    app = build("inline_levels.c", tmp_path / "levels")
    leaf = find_innermost_address(app)
    page = show_page(app, *make_named_stacks({"other": 10}), make_context(period=3000),
                     make_sample((1, leaf), count=10, in_kernel=1))
    assert [page.move_pointer(0.7, row).split(" 75.00%, 10 samples")[0] for row in range(1, 5)] == \
        ["outer", "middle (inlined)", "inner (inlined)", "[kernel]"]


def test_names_are_html_escaped(show_page):
    names = ["</script><h2>a</h2>", "<!--<script>", "<img src=x>", "\"'\\ &lt @PROFILE@ é", "__proto__"]
    page = show_page(("other", ANONYMOUS, "<h2>b"), ("label", "<h2>", "</script>"),
                     *make_named_stacks(dict.fromkeys(names, 1), binary=1))
    assert page.move_pointer(0.01, 1).endswith("in <h2>b") and "<h2>=</script>" in page.get_text("summary")
    page["show-table"].click()
    assert sorted(row[3] for row in page.read_table()) == sorted(names)
    assert page.evaluate("document.querySelectorAll('h2, img').length") == 0


def test_content_security_policy_blocks_injected_script(show_page):
    page = show_page(*STACKS)
    page.evaluate("document.body.append(Object.assign(document.createElement('script'), "
                  "{text: 'document.title = 1'}))")
    assert page.driver.title == "app" and "Content Security Policy" in page.read_console_errors()[0]


def test_deep_stack_scrolls_in_narrow_high_dpi_window(show_page):
    page = show_page(*make_named_stacks({"main;" + "again;" * 20000 + "bottom": 1}), width=360, height=640, density=3)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("canvas.width / canvas.clientWidth") == 3
    page.evaluate("graph.scrollTop = 1e9")
    page.wait_for_redraw()
    last_row = page.evaluate("graph.clientHeight / ROW_HEIGHT") - 1
    assert page.move_pointer(0.5, last_row).startswith("bottom")


def test_kernel_frames_have_their_own_color_and_do_not_name_the_page(show_page):
    page = show_page(("kernel", "", "abcd"), ("name", 0, 1, "main"), ("name", 1, 2, "vfs_read"),
                     make_sample((0, 1), (1, 2), count=9), make_sample((0, 1)))
    assert page.get_text("title") == "app" and page.get_text("legend").startswith("app kernel paler")
    assert page.move_pointer(0.5, 2) == "vfs_read 90.00%, 9 samples, in [kernel]"
    red, green, blue, _ = page.read_pixel(0.5, 2)
    assert red > green + 50 and abs(green - blue) < 30


def test_summary_gives_cpu_time_beside_wall_time(show_page):
    page = show_page(("duration", 4 * 10**9), make_context(period=10**7), *make_named_stacks({"main": 10}))
    assert "in 4.0 s (CPU time 0.10 s, mostly sleeping or waiting)" in page.get_text("summary")


@pytest.fixture
def diff_page(browser, tmp_path):
    """The samples double in half the time. `steady` changes by less than the sampling error."""
    for name, seconds, stacks in [
            ("before", 2, {"main;grows;hash": 100, "main;shrinks;hash": 500, "main;steady": 200, "main;gone": 200}),
            ("after", 1, {"main;grows;hash": 1000, "main;shrinks;hash": 400, "main;steady": 420,
                          "main;added;hash": 180})]:
        make_recording(tmp_path / name, ("other", ANONYMOUS, "app"), ("duration", seconds * 10**9),
                       ("counter", "target.live_nanoseconds", 1), *make_named_stacks(stacks))
    export("after", "html", "--diff", "before", cwd=tmp_path)
    browser.open(tmp_path / "after" / "profile.html")
    yield browser
    assert browser.read_console_errors() == []


def get_redness(page, x_fraction, row):
    red, _, blue, _ = page.read_pixel(x_fraction, row)
    return red - blue


def test_diff_colors_boxes_by_change_of_share(diff_page):
    page = diff_page
    assert page.get_text("title") == "app: cost 4.00x per second in all"
    assert "Before, before: 1,000 samples" in page.get_text("summary")
    assert [page.move_pointer(x_fraction, 2) for x_fraction in (0.1, 0.6, 0.8, 0.95)] == [
        "grows 10.00% → 50.00% (+40.00), cost 20.00x per second, 1,000 samples, in app",
        "steady 20.00% → 21.00% (+1.00, within sampling error), cost 4.20x per second, 420 samples, in app",
        "shrinks 50.00% → 20.00% (−30.00), cost 1.60x per second, 400 samples, in app",
        "added 0.00% → 9.00% (+9.00), new, 180 samples, in app"]
    grows, steady, shrinks, added = (get_redness(page, x_fraction, 2) for x_fraction in (0.1, 0.6, 0.8, 0.95))
    assert added > grows > 50 and abs(steady) < 10 and shrinks < -50
    assert page.move_pointer(0.95, 3).startswith("hash on all call paths 60.00% → 79.00%")
    assert 0 < get_redness(page, 0.95, 3) < grows
    page["show-inverted"].click()
    assert page.move_pointer(0.1, 1).startswith("hash 60.00% → 79.00%")
    assert page.move_pointer(0.6, 2).startswith("shrinks 50.00% → 20.00%")


def test_diff_widths_of_the_baseline_show_removed_code_and_keep_the_zoom(diff_page):
    page = diff_page
    page["show-before"].click()
    assert page.move_pointer(0.6, 2) == "gone 20.00% → 0.00% (−20.00), gone, 200 samples, in app"
    assert get_redness(page, 0.6, 2) < -50 and get_redness(page, 0.95, 2) > 50
    assert page.move_pointer(0.1, 2, click=True).startswith("shrinks")
    page["show-after"].click()
    assert page.move_pointer(0.05, 3).startswith("hash 50.00% → 20.00%")


def test_diff_table_sorts_by_change(diff_page):
    page = diff_page
    page["show-table"].click()
    assert page.read_table()[0] == ["79.00%", "79.00%", "+19.00", "+19.00", "1,580", "hash", "app"]
    page["by-total-change"].click()
    assert [(row[5], row[3]) for row in page.read_table()] == [
        ("grows", "+40.00"), ("hash", "+19.00"), ("added", "+9.00"), ("steady", "+1.00~"), ("main", "+0.00"),
        ("gone", "−20.00"), ("shrinks", "−30.00")]
