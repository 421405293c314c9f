#!/bin/sh
# Usage: fetch-sysroot.sh ARCHITECTURE DIRECTORY [PACKAGES [SUITE]]
# Unpacks Debian's libraries and headers for another architecture as DIRECTORY, unless it is there: enough to
# cross-build the profiler and the tests' programs, and to run them in a guest. Nothing is installed.
# PACKAGES replaces those libraries, and SUITE the system's release.
set -eu
tests=$(dirname "$0")/..
# shellcheck source=tests/lib/private-apt.sh
. "$tests/lib/private-apt.sh"
directory=$(realpath -m "$2")
packages=$(sed 's/#.*//' "$tests/lib/packages/build" | grep -- '-dev$' | cat - "$tests/lib/packages/sysroot")
packages=${3:-$packages}
mkdir -p "$(dirname "$directory")"
exec 9>"$directory.lock"
flock 9
[ "$(cat "$directory/packages" 2>/dev/null)" != "$packages" ] || exit 0
work=$(mktemp -d "$directory.XXXXXX")
trap 'rm -rf "$work"' EXIT

private_apt_start_for "$1" "$work/apt" "${4-}"
echo "$packages" | xargs apt-get -qq install --download-only --no-install-recommends
mkdir "$work/root"
find "$work/apt/cache" -name '*.deb' -print0 | xargs -0 -P "$(nproc)" -I {} dpkg-deb -x {} "$work/root"
# Absolute links would lead out of the directory.
find "$work/root" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$work/root$(readlink "$link")" "$link"
done
echo "$packages" >"$work/root/packages"
[ ! -e "$directory/packages" ] || mv "$directory" "$work/outdated"
mv -T "$work/root" "$directory"
