"""What to compile and link for each benchmark program. Configuring and generating happen once."""
import json
import os
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from cache import compute_digest, fetch_debian_source, get_cached
from support import run
from toolchains import CLANG

WORKLOADS = Path(__file__).resolve().parent / "workloads"
JOBS = int(os.environ.get("BENCH_JOBS", len(os.sched_getaffinity(0))))


@dataclass(frozen=True)
class Recipe:
    directory: Path                    # where the compiler runs
    units: Sequence[Sequence[str]]  # the compiler's arguments for each object, the slowest first
    link: Sequence[str] = ()
    cxx: bool = False


def list_largest_first(directory: Path, *patterns: str) -> list[str]:
    files = [file for pattern in patterns for file in directory.glob(pattern)]
    files.sort(key=lambda file: (-file.stat().st_size, file))
    return [str(file.relative_to(directory)) for file in files]


def stage_driver(name: str) -> Path:
    """A directory with a copy of our driver, so that builds do not depend on where this tree is."""
    driver = WORKLOADS / name
    return get_cached(f"drivers/{compute_digest(driver)}", lambda directory:
                      (directory / name).write_text(driver.read_text()))


def make_lua_recipe(suite: str = "", package: str = "lua5.4") -> Recipe:
    directory = fetch_debian_source(package, suite) / "src"
    files = [file for file in list_largest_first(directory, "*.c") if file != "luac.c"]
    # A fixed seed for string hashes makes every run do the same work.
    flags = ["-DLUA_USE_POSIX", "-Dluai_makeseed(...)=0", f"-I{generate_lua_headers(package)}"]
    return Recipe(directory, [[*flags, file] for file in files], ["-lm"])


def generate_lua_headers(package: str) -> Path:
    """Debian's luaconf.h includes a header that only its own packaging generates."""
    return get_cached(f"prepared/{package}", lambda directory: (directory / f"{package}-deb-multiarch.h").write_text(
        '#define DEB_HOST_MULTIARCH "none"\n'))


def make_sqlite_recipe(suite: str = "") -> Recipe:
    def generate(directory: Path) -> None:
        run(fetch_debian_source("sqlite3", suite) / "configure", "--disable-tcl", f"CC={CLANG.c}", cwd=directory)
        run("make", "sqlite3.c", "shell.c", cwd=directory)

    flags = ["-DSQLITE_THREADSAFE=0", "-DSQLITE_OMIT_LOAD_EXTENSION", "-DHAVE_MALLOC_USABLE_SIZE",
             "-DHAVE_MALLOC_H", "-DSQLITE_TEMP_STORE=3"]
    directory = get_cached(f"prepared/sqlite{suite}", generate)
    return Recipe(directory, [[*flags, "sqlite3.c"], [*flags, "shell.c"]], ["-lm"])


def make_zstd_recipe(suite: str = "") -> Recipe:
    library = fetch_debian_source("libzstd", suite) / "lib"
    files = list_largest_first(library, "common/*.c", "compress/*.c", "decompress/*.c")
    units = [["-DZSTD_DISABLE_ASM", str(library / file)] for file in files]
    return Recipe(stage_driver("zstd_driver.c"), [*units, [f"-I{library}", "zstd_driver.c"]])


def make_nlohmann_json_recipe() -> Recipe:
    return Recipe(stage_driver("json_driver.cc"), [["-std=c++17", "-DNDEBUG", "json_driver.cc"]], cxx=True)


# The other C files at the top of Perl's tree are miniperl's compile units.
PERL_EXCLUDED_FILES = {"generate_uudmap.c", "malloc.c", "vutil.c"}
PERL_MINIPERL_FILES = {"op.c", "perl.c", "universal.c"}


def make_perl_recipe(suite: str) -> Recipe:
    """miniperl: the whole interpreter, without extension modules."""
    def configure(directory: Path) -> None:
        shutil.copytree(fetch_debian_source("perl", suite), directory, dirs_exist_ok=True,
                        ignore=shutil.ignore_patterns("t", ".pc", "MANIFEST"))
        run("sh", "Configure", "-dEs", f"-Dcc={CLANG.c}", "-Doptimize=-O0", "-Dlibs=-lm -lcrypt", cwd=directory,
            timeout=1800)
        run("sh", "config_h.SH", cwd=directory)
        run(CLANG.c, "generate_uudmap.c", "-o", "generate_uudmap", cwd=directory)
        run("./generate_uudmap", "uudmap.h", "bitcount.h", "mg_data.h", cwd=directory)

    directory = get_cached(f"prepared/perl{suite}", configure)
    flags = ["-std=c99", "-DPERL_CORE", "-D_GNU_SOURCE", "-fwrapv", "-fno-strict-aliasing"]
    return Recipe(directory, [[*flags, *["-DPERL_IS_MINIPERL", "-DPERL_EXTERNAL_GLOB"] * (file in PERL_MINIPERL_FILES),
                               file] for file in list_largest_first(directory, "*.c")
                              if file not in PERL_EXCLUDED_FILES], ["-lm", "-lcrypt"])


def make_jq_recipe(suite: str) -> Recipe:
    """Without regular expressions, which are another library's."""
    source = fetch_debian_source("jq", suite)

    def generate_headers(directory: Path) -> None:
        (directory / "src").mkdir()
        (directory / "src/builtin.inc").write_text(json.dumps((source / "src/builtin.jq").read_text(),
                                                              ensure_ascii=False) + "\n")
        (directory / "src/version.h").write_text(f'#define JQ_VERSION "{suite}"\n')
        (directory / "src/config_opts.inc").write_text('#define JQ_CONFIG ""\n')

    features = ["ALLOCA_H", "ATEXIT", "FLOOR", "ISATTY", "MEMMEM", "PTHREAD_KEY_CREATE", "PTHREAD_ONCE", "__THREAD"]
    flags = ["-D_GNU_SOURCE", "-DIEEE_8087", "-DUSE_DECNUM", *(f"-DHAVE_{feature}" for feature in features),
             f"-I{get_cached(f'prepared/jq{suite}', generate_headers)}"]
    files = list_largest_first(source, "src/*.c", "src/decNumber/decContext.c", "src/decNumber/decNumber.c")
    return Recipe(source, [[*flags, file] for file in files if file != "src/inject_errors.c"], ["-lm"])


def make_cppcheck_recipe(suite: str) -> Recipe:
    """With its token patterns compiled to C++, as Debian builds it."""
    def generate(directory: Path) -> None:
        shutil.copytree(source / "lib", directory / "lib")
        run("python3", source / "tools/matchcompiler.py", cwd=directory)

    source = fetch_debian_source("cppcheck", suite)
    directory = get_cached(f"prepared/cppcheck{suite}", generate)
    flags = ["-std=c++11", "-DNDEBUG", f'-DFILESDIR="{source}"', "-Ilib",
             *(f"-I{source}/externals/{name}" for name in ("", "picojson", "simplecpp", "tinyxml2"))]
    files = [*list_largest_first(directory, "build/*.cpp"),
             *(str(source / file) for file in list_largest_first(source, "externals/*/*.cpp", "cli/*.cpp"))]
    return Recipe(directory, [[*flags, file] for file in files], ["-pthread"], cxx=True)


def make_vim_recipe(suite: str) -> Recipe:
    def configure(directory: Path) -> None:
        shutil.copytree(fetch_debian_source("vim", suite) / "src", directory, dirs_exist_ok=True,
                        ignore=shutil.ignore_patterns("dumps", "po"))
        run("./configure", f"CC={CLANG.c}", "CFLAGS=-w", "--with-features=normal", "--without-x", "--with-tlib=tinfo",
            *(f"--disable-{name}" for name in ("gui", "nls", "selinux", "acl", "gpm", "canberra", "libsodium")),
            cwd=directory, timeout=1800)
        run("make", "auto/osdef.h", "auto/pathdef.c", cwd=directory)
        # The link runs in spite of --dry-run, and fails.
        (directory / "commands").write_text(run("make", "--dry-run", "vim", cwd=directory, status=None).stdout)

    directory = get_cached(f"prepared/vim{suite}", configure)
    files = {"version.c", *re.findall(r" -o objects/\w+\.o (\S+\.c)\b", (directory / "commands").read_text())}
    return Recipe(directory, [["-I.", "-Iproto", "-DHAVE_CONFIG_H", file]
                              for file in list_largest_first(directory, *files)], ["-lm", "-ltinfo"])


CPYTHON_MODULES = """*static*
_bisect _bisectmodule.c
_contextvars _contextvarsmodule.c
_csv _csv.c
_datetime _datetimemodule.c
_heapq _heapqmodule.c
_json _json.c
_opcode _opcode.c
_pickle _pickle.c
_random _randommodule.c
_sha512 sha512module.c
_struct _struct.c
array arraymodule.c
binascii binascii.c
math mathmodule.c
"""
# These hold tables and start-up code only, so every build links the same objects.
CPYTHON_FIXED_OBJECTS = {"Python/deepfreeze/deepfreeze.o", "Python/frozen.o", "Modules/getpath.o",
                         "Modules/getbuildinfo.o", "Modules/config.o"}


def prepare_cpython(directory: Path) -> None:
    """Builds once without optimisation, for the generated files and for a log of the commands."""
    source = fetch_debian_source("python3.11")
    home = directory / "home"
    (home / "lib").mkdir(parents=True)
    (home / "lib" / "python3.11").symlink_to(source / "Lib")
    (source / "Lib" / "lib-dynload").mkdir(exist_ok=True)
    run(source / "configure", f"--prefix={home}", f"CC={CLANG.c}", "OPT=-DNDEBUG -fwrapv", cwd=directory)
    (directory / "Modules" / "Setup.local").write_text(CPYTHON_MODULES)
    run("make", "Makefile", cwd=directory)
    (directory / "commands").write_text(run("make", f"-j{JOBS}", "python", cwd=directory, timeout=1800).stdout)


def make_cpython_recipe() -> Recipe:
    directory = get_cached(f"prepared/cpython-{compute_digest(CPYTHON_MODULES)}", prepare_cpython)
    commands = {}
    for line in (directory / "commands").read_text().replace("\\\n", " ").splitlines():
        if line.startswith(CLANG.c):
            words = shlex.split(line)[1:]
            index = words.index("-o")
            commands[words[index + 1]] = words[:index] + words[index + 2:]
    rebuilt = [word for word in commands["python"] if word in commands and word not in CPYTHON_FIXED_OBJECTS]
    link = [word for word in commands["python"] if word not in rebuilt]
    rebuilt.sort(key=lambda name: (-(directory / name).stat().st_size, name))
    return Recipe(directory, [commands[name] for name in rebuilt], link)
