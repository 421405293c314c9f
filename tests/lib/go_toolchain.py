"""A Go that takes profiles. Debian 12's has no PGO, so this is Debian 13's."""
from support import BUILD, ROOT, run

GO_DIRECTORY = BUILD / "toolchains" / "go"
GO_VARIABLES = {"GOCACHE": str(BUILD / "go-cache"), "GOTOOLCHAIN": "local", "GOPROXY": "off"}


def fetch_go():
    run(ROOT / "tests/vm/fetch-sysroot.sh", "amd64", GO_DIRECTORY, "golang-1.24-go", "trixie")
    return GO_DIRECTORY / "usr/lib/go-1.24/bin/go"
