"""The terminal UI, driven through tmux."""
import os
import re
import shlex
import subprocess

import pytest

from reports import build_call_graph, record_leaf_calls
from support import PROFILER, run, wait_until
from synthetic_recordings import make_named_recording, make_server_recording


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    program = build_call_graph(tmp_path_factory.mktemp("terminal"))
    return record_leaf_calls(program.parent / "p", program, "-g")


class Terminal:
    def __init__(self, socket):
        self.socket = socket
        self.server = subprocess.Popen(["tmux", "-D", "-u", "-f", os.devnull, "-S", socket], stdin=subprocess.DEVNULL,
                                       env={**os.environ, "LC_ALL": "C.UTF-8", "SHELL": "/bin/sh"})
        wait_until(lambda: run("tmux", "-N", "-S", socket, "set", "-g", "status", "off", status=None).returncode == 0)

    def run_tmux(self, *arguments):
        return run("tmux", "-N", "-u", "-S", self.socket, *arguments).stdout

    def start(self, *command):
        script = f"{shlex.join(map(str, command))}; echo ended with $?; stty -a | grep -o ' -*echo '; cat"
        self.run_tmux("new-session", "-d", "-x", 120, "-y", 50, script)

    def capture_screen(self):
        return self.run_tmux("capture-pane", "-p")

    def expect(self, pattern, *keys):
        """Presses the keys, and waits until the screen matches."""
        if keys:
            self.run_tmux("send-keys", *keys)
        wait_until(lambda: re.search(pattern, self.capture_screen(), re.M),
                   lambda: f"no {pattern} in\n{self.capture_screen()}", timeout=10)

    def expect_selected(self, pattern, *keys):
        self.run_tmux("send-keys", *keys)
        reversed_line = rf"\x1b\[(\d+;)*7m.*{pattern}"
        wait_until(lambda: re.search(reversed_line, self.run_tmux("capture-pane", "-p", "-e")), self.capture_screen,
                   timeout=10)


@pytest.fixture
def terminal(public_directory):
    terminal = Terminal(public_directory / "tmux")
    yield terminal
    terminal.server.terminate()
    terminal.server.wait()


def test_function_expands_into_callers_and_callees(terminal, recording):
    terminal.start(PROFILER, "report", recording)
    terminal.expect(r"^Children +Self +Command +Binary +Function\n +100.00% 100.00% .* \+ leaf$")
    terminal.expect_selected(r"\+ leaf", "Down", "Up")
    terminal.expect_selected(r"70.00% .*\+ b", "/", "+ bx", "BSpace", "Enter")
    terminal.expect(r"- b\n +- Callers\n.*\+ 40.00% a\n.*\+ 20.00% c\n.*\+ 10.00% d\n"
                    r" +- Callees\n.*\+ 40.00% c\n.*\+ 20.00% leaves \(inlined\)\n.*\+ 10.00% e\n", "Enter")
    terminal.expect(r"- 20.00% c\n.*- 20.00% a\n.*- 20.00% main\n", "Down", "Down", "Down", "Enter")
    terminal.expect(r"\+ 20.00% c\n.*\+ 10.00% d\n", "Enter")
    terminal.expect(r"Function\n +60.00% .* - c\n +- Callers\n.*40.00% b\n.*20.00% a\n", "c")
    terminal.expect_selected(r"\+ 20.00% c", "Left")
    terminal.expect("Not found", "/", "absent", "Enter")
    terminal.expect(r"ended with 0\n echo", "q")


def test_callers_and_callees_count_recursion_once(terminal, recording):
    terminal.start(PROFILER, "report", recording)
    terminal.expect("Children")
    terminal.expect(r"- direct\n +- Callers\n.*20.00% main\n +- Callees\n.*19.00% direct\n.* 1.00% leaves",
                    "/", "direct", "Enter", "Enter")


def test_tree_search_finds_collapsed_nodes(terminal, recording):
    terminal.start(PROFILER, "report", recording, "--tree")
    terminal.expect(r"60.00% .*- a\n +40.00% .*- b\n")
    assert "compare" not in terminal.capture_screen()
    terminal.expect_selected(r"5.00% .*\+ compare", "/", "COMPARE", "Enter")
    terminal.expect(r"its callers\n +100.00% .*- leaf\n.*- leaves \(inlined\)\n +40.00% .*\+ c$", "b", "Enter")
    terminal.expect("expand the hottest path", "?")


def test_right_key_opens_annotation_and_enter_follows_jump(terminal, recording):
    terminal.start(PROFILER, "report", recording)
    terminal.expect("Children")
    terminal.expect(r"19.00% .* call 0x\w+ <direct>", "/", "direct", "Enter", "Right")
    terminal.expect(r"call_graph.c:\d+  if \(depth > 1\)")
    target = re.search(r"[┌└]─+ +\w+  j\w+ 0x(\w+)", terminal.capture_screen())[1]
    terminal.expect_selected(rf"→ +{target} ", "/", f" 0x{target}", "Enter", "Enter")
    terminal.expect_selected(r"\+ direct", "Left")


def test_thread_opens_its_own_table_and_trees(terminal, tmp_path):
    terminal.start("env", "-C", make_server_recording(tmp_path), PROFILER, "report", ".", "--by", "thread")
    terminal.expect(r"Hottest function\n 60.00% .* 102  worker +parse\n")
    terminal.expect(r"thread 102 worker: 60 of 100 samples(.*\n){3} +66.67% +66.67% +worker .*parse\n", "Enter")
    terminal.expect(r"thread 102 worker(.*\n){3} 100.00% .*- main\n +66.67% .* parse\n +33.33% .* reply\n\n", "t")
    terminal.expect(r"Hottest function\n100.00% .* 102  worker +parse\n\n", "y")
    terminal.expect_selected(r"\[other threads\]", "Left", "Left", "Down", "Down", "Down")
    terminal.expect(r"thread 100 \[other threads\]: 3 of 100 samples", "Right")
    terminal.expect("ended with 0", "q")


def test_each_group_key_selects_the_samples_of_its_row(terminal, tmp_path):
    terminal.start("env", "-C", make_server_recording(tmp_path), PROFILER, "report", ".")
    terminal.expect("y threads")
    terminal.expect("TID", "y")
    for heading in ("process 200 cron: 10", "command job: 20", "cgroup /batch: 10", r"binary \[kernel\]: 20",
                    r"build \[kernel\]: 20"):
        terminal.expect(f"{heading} of 100 samples", "y", "Down", "Enter")
        terminal.expect("Hottest function", "Left")
    terminal.expect("TID", "y")
    terminal.expect("Children +Self", "Left")


def test_group_key_skips_ids_that_the_recording_lacks(terminal, tmp_path):
    terminal.start(PROFILER, "report", make_named_recording(tmp_path, {"main": 1}))
    terminal.expect("Children")
    terminal.expect(r"(?s)Command  Hottest function.*record with --per-thread", "y")


def test_diff_shows_children_and_self(terminal, recording):
    terminal.start(PROFILER, "report", recording, "--diff", recording)
    terminal.expect(r"- Children -.*- Self -.*\n.*Function\n.*%.*1.00x")


def test_resize_redraws_screen(terminal, recording):
    terminal.start(PROFILER, "report", recording)
    terminal.expect("Children")
    for width, height in [(2, 1), (3, 2), (30, 6), (200, 4), (100, 30)]:
        terminal.run_tmux("resize-window", "-x", width, "-y", height)
        terminal.run_tmux("send-keys", "Right", "NPage", "Left", ">", "<", "Home")
        terminal.expect(rf"\A(.*\n){{{height - 1}}}1.*\n\Z")
    terminal.run_tmux("resize-window", "-x", 90, "-y", 12)
    terminal.expect(r"\A.*\n.*reached the root.\nChildren.*\n(.*%.*\n){8}1/\d+ .*\n\Z")
    terminal.expect(r"^(\d+)/\1 ", "End")
    terminal.expect("ended with 0", "q")


@pytest.mark.parametrize("before, after", [([], ["--stdio"]), (["env", "TERM=dumb"], []), (["env", "TERM=absent"], [])])
def test_stdio_option_or_unusable_terminal_prints_text(terminal, recording, before, after):
    terminal.start(*before, PROFILER, "report", recording, *after)
    terminal.expect(r"(?s)  leaf\n.*ended with 0\n echo")
