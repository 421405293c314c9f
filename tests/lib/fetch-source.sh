#!/bin/sh
# Usage: fetch-source.sh PACKAGE DIRECTORY [SUITE]
# Unpacks a Debian source package as DIRECTORY/PACKAGE, unless it is there. Few systems enable source
# repositories, so this keeps a private copy of the system's sources, turned into those, in DIRECTORY/apt.
# SUITE, such as trixie, replaces the system's sources with that suite on the same mirror.
set -eu
# shellcheck source=tests/lib/private-apt.sh
. "$(dirname "$0")/private-apt.sh"
package=$1
mkdir -p "$2"
cd "$2"
[ ! -d "$package" ] || exit 0
sed_script='/^deb-src/d; s/^deb[[:space:]]/deb-src /; s/^Types:.*/Types: deb-src/'
if [ -n "${3-}" ]; then
    private_apt_add_suite "$PWD/apt" deb-src "$3"
    sed_script=d
fi
private_apt_start "$PWD/apt" "$sed_script"

download=$(mktemp -d "$PWD/download.XXXXXX")
trap 'rm -rf "$download"' EXIT
(cd "$download" && apt-get -qq source --download-only --only-source "$package" >/dev/null)
# apt has checked the files against the repository's signature.
dpkg-source -q --no-check --extract "$download"/*.dsc "$download/tree" >/dev/null
mv "$download/tree" "$package"
