"""Bash completion, by pressing keys in a real bash."""
import os
import pty
import re
import select
import subprocess

import pytest

from support import PROFILER, ROOT, run


@pytest.fixture(scope="module")
def complete(tmp_path_factory):
    """Returns the line after Alt-*, which inserts all completions."""
    directory = tmp_path_factory.mktemp("completion")
    (directory / "prof").mkdir()
    (directory / "program").touch()
    terminal, side = pty.openpty()
    shell = subprocess.Popen(["bash", "--norc", "-i"], stdin=side, stdout=side, stderr=side, cwd=directory,
                             env={"PATH": f"{PROFILER.parent}:/usr/bin", "TERM": "dumb", "HISTFILE": ""},
                             start_new_session=True)
    os.write(terminal, f". /usr/share/bash-completion/bash_completion; . {ROOT}/packaging/completion.bash\n".encode())

    def complete(text):
        os.write(terminal, f"bpfsampleprof {text}\x1b*\x01printf '<%s>' \x05; echo =$?=\n".encode())
        output = b""
        while b"=0=" not in output:
            assert select.select([terminal], [], [], 60)[0], output
            output += os.read(terminal, 65536)
        return re.findall(r"<([^<>]*)>", output.decode().split("<bpfsampleprof>", 1)[1])[len(text.split(" ")) - 1:]

    yield complete
    shell.kill()
    shell.wait()
    os.close(side)
    os.close(terminal)


@pytest.mark.parametrize("text,words", [
    ("re", ["record", "report"]),
    ("--push-c", ["--push-ca", "--push-credentials"]),
    ("report --ca", ["--callers"]),
    ("report pro", ["prof"]),
    ("merge a --ha", ["--half-life"]),
    ("export a --since 1h pro", ["prof"]),
    ("import pro", ["prof", "program"]),
    ("record -o pro", ["prof"]),
    ("export -o pro", ["prof", "program"]),
    ("export --target pro", ["prof", "program"]),
    ("export --format=fol", ["--format=folded"]),
    ("report --by c", ["cgroup", "command"]),
    ("--depth f", ["full"]),
    ("--duration pro", ["pro"]),
    ("-g -- bpfsamplep", ["bpfsampleprof"]),
    ("-g -- bpfsampleprof exp", ["export"]),
])
def test_completion_offers_expected_words(complete, text, words):
    assert sorted(complete(text)) == words


def test_completion_offers_every_format(complete):
    formats = run(PROFILER, "export", status=2).stderr.split("the formats are ")[1].strip().split(", ")
    assert sorted(complete("export --format ")) == sorted(formats)
