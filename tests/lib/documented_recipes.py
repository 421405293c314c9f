"""Runs the shell recipes of the manual as they are printed, in a Git repository that has the releases v1 and v2."""
import os
import re
import shutil

from support import PROFILER, ROOT, run


def read_code_blocks(page_name):
    """Maps each section's title to its code blocks, as (language, text) pairs."""
    sections = re.findall(r"^## (.*)\n((?s:.*?))(?=^## |\Z)", (ROOT / "docs" / page_name).read_text(), re.M)
    return {title: re.findall(r"^```(\w+)\n((?s:.*?))^```", body, re.M) for title, body in sections}


def replace_once(text, old, new):
    assert text.count(old) == 1, f"{old!r} occurs {text.count(old)} times"
    return text.replace(old, new)


def create_repository(directory, *releases):
    """Commits each of `releases`, which maps paths to contents, with the tags v1, v2 and so on. Checks out v1."""
    git = ["git", "-C", directory, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    run("git", "init", directory)
    for number, files in enumerate(releases, 1):
        for path, content in files.items():
            (directory / path).parent.mkdir(parents=True, exist_ok=True)
            (directory / path).write_text(content)
        run(*git, "add", *files)
        run(*git, "commit", "-m", f"Release {number}")
        run(*git, "tag", f"v{number}")
    run(*git, "checkout", "v1")


def create_tool_environment(tool_directory, tools):
    """Returns an environment whose PATH has the profiler, and `tools`, which maps names to installed programs."""
    tool_directory.mkdir()
    # The tests are root already, so sudo only has to run its arguments.
    for name, program in {"bpfsampleprof": PROFILER, "sudo": "env", **tools}.items():
        (tool_directory / name).symlink_to(shutil.which(program))
    return {**os.environ, "PATH": f"{tool_directory}:{os.environ['PATH']}"}


def run_script(script, directory, environment, **options):
    return run("sh", "-ec", script, cwd=directory, env=environment, **options)
