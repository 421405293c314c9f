#!/bin/sh
# Usage: fetch-kernel.sh META_PACKAGE DIRECTORY [SUITE]
# Unpacks the kernel of a Debian meta-package, such as linux-image-cloud-amd64, into a directory: vmlinuz, and
# overlay.ko. Nothing is installed.
set -eu
# shellcheck source=tests/lib/private-apt.sh
. "$(dirname "$0")/../lib/private-apt.sh"
meta=$1
directory=$2
[ ! -e "$directory/vmlinuz" ] || exit 0
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

case $meta in
*-arm64*) architecture=arm64 ;;
*) architecture=amd64 ;;
esac
private_apt_start_for $architecture "$work/apt" "${3-}"
package=$(apt-cache depends "$meta" | sed -n 's/.*Depends: \(linux-image-[0-9].*\)/\1/p')
# In newer releases that package only depends on those with the image and the modules.
parts=$(apt-cache depends "$package" | sed -nE 's/.*Depends: (linux-(binary|modules)-[0-9].*)/\1/p')
(cd "$work" && echo "${parts:-$package}" | xargs apt-get -qq download)
for archive in "$work"/*.deb; do
    dpkg-deb --extract "$archive" "$work"
done
mkdir -p "$directory"
find "$work" -name 'overlay.ko.xz' -exec xz -d {} +
find "$work" -name overlay.ko -exec mv {} "$directory/" \;
mv "$(find "$work" -type f -name 'vmlinuz*')" "$directory/vmlinuz"
