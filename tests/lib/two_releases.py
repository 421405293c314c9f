"""The sources of two releases of a project in C, Rust and Go. In the second release, hot code is on other lines."""
from documented_recipes import replace_once
from support import PROGRAMS

C_HEADER = """
#define NOINLINE __attribute__((noinline))
static volatile unsigned long sink;
NOINLINE static unsigned long seldom(unsigned long value) { return value * value + sink; }
NOINLINE static unsigned long often(unsigned long value) { return value * 3 + sink; }
__attribute__((visibility("hidden"))) unsigned long choose_common(unsigned long is_rare, unsigned long value);
unsigned long run_first(unsigned long round, unsigned long value), run_second(unsigned long round, unsigned long value);
"""

# Without a profile, compilers put the call of `seldom` first.
C_BRANCH = """#include "app.h"
NOINLINE unsigned long {name}(unsigned long is_rare, unsigned long value)
{{{new_lines}
    if (is_rare) {{
        value = seldom(value);
        sink += 2;
    }} else {{{blank_lines}
        value = often(value);
        __asm__ volatile("nop");
    }}
    return value;
}}
"""

C_LIBRARY = """
unsigned long run_{name}(unsigned long round, unsigned long value)
{{
    return choose_common({is_common_rare}, choose_{name}(round % 10 == 0, value)) + 1;
}}
"""

C_MAIN = """
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv)
{
    unsigned long value = 1, round_count = argc > 1 ? strtoul(argv[1], NULL, 10) : 30000000;
    for (unsigned long round = 0; round < round_count; round++) {
        value = run_first(round, choose_app(round % 10 == 0, value));
        if (round % 3 == 0)
            value = run_second(round, value);
    }
    printf("%lu\\n", value);
}
"""

# The functions with a biased branch in each binary.
C_BRANCH_FUNCTIONS = {"app": ["choose_app"], "libfirst.so": ["choose_first", "choose_common"],
                      "libsecond.so": ["choose_second", "choose_common"]}

CMAKE_LISTS = """cmake_minimum_required(VERSION 3.13)
project(app C)
{}
add_library(common STATIC common.c)
set_target_properties(common PROPERTIES POSITION_INDEPENDENT_CODE ON)
foreach(name first second)
  add_library(${{name}} SHARED ${{name}}.c)
  target_link_libraries(${{name}} PRIVATE common)
endforeach()
add_executable(app app.c)
target_link_libraries(app first second)
"""

MESON_BUILD = """project('app', 'c')
{}
common = static_library('common', 'common.c', pic: true)
first = shared_library('first', 'first.c', link_with: common)
second = shared_library('second', 'second.c', link_with: common)
executable('app', 'app.c', link_with: [first, second])
"""


def make_c_sources(release):
    """In libsecond.so, `choose_common` always calls `seldom`. Only the weighted sum with libfirst.so, which calls it
    three times as often, says that `often` is the likelier callee."""
    # The call of `seldom` moves to the old line of the call of `often`, so an unmoved profile inverts the branch.
    new_lines = "\n    sink = value;\n    sink ^= 4;\n    sink |= 8;" if release == 2 else ""
    blank_lines = "\n" * new_lines.count("\n")
    sources = {f"{name}.c": C_BRANCH.format(name=f"choose_{name}", new_lines=new_lines, blank_lines=blank_lines)
               for name in ("app", "first", "second", "common")}
    sources["app.c"] += C_MAIN
    sources["first.c"] += C_LIBRARY.format(name="first", is_common_rare=0)
    sources["second.c"] += C_LIBRARY.format(name="second", is_common_rare=1)
    return {"app.h": C_HEADER, **sources}


def make_cargo_package(release):
    source = (PROGRAMS / "biased_branch.rs").read_text()
    if release == 2:
        source = replace_once(source, "    if ", "    std::hint::black_box(round);\n\n\n    if ")
    return {"Cargo.toml": f'[package]\nname = "app"\nversion = "{release}.0.0"\nedition = "2021"\n',
            "src/main.rs": source}


def make_go_module(release):
    source = (PROGRAMS / "interface_call.go").read_text()
    if release == 2:
        source = replace_once(source, "var sink uint64\n", "var sink uint64\n\nfunc init() {\n\tsink = 2\n}\n")
    return {"go.mod": "module app\n\ngo 1.21\n", "main.go": source}
