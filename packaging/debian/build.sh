#!/bin/sh
# Usage: build.sh WORK VERSION OUTPUT. Makes a package in OUTPUT of what is installed in WORK/debian/bpfsampleprof.
set -eu
umask 022
sources=$(cd "$(dirname "$0")" && pwd)
output=$(cd "$3" && pwd)
cd "$1"
root=debian/bpfsampleprof
docs=$root/usr/share/doc/bpfsampleprof

strip --remove-section=.comment $root/usr/bin/bpfsampleprof
gzip -9n $root/usr/share/man/man1/bpfsampleprof.1
gzip -9n <$docs/CHANGELOG.md >$docs/changelog.gz
rm $docs/CHANGELOG.md $docs/LICENSE
install -m 644 "$sources/copyright" $docs
install -D -t $root/DEBIAN "$sources/postinst" "$sources/prerm" "$sources/postrm"

cp "$sources/control" debian
printf 'bpfsampleprof (%s) unstable; urgency=medium\n\n  * See changelog.gz.\n\n -- %s  %s\n' \
    "$2" "$(sed -n 's/^Maintainer: //p' debian/control)" "$(date -R)" >debian/changelog
dpkg-shlibdeps $root/usr/bin/bpfsampleprof
dpkg-gencontrol -P$root
(cd $root && find usr -type f -exec md5sum {} + | sort -k 2 >DEBIAN/md5sums)
chmod -R u=rwX,go=rX,g-s $root
dpkg-deb --root-owner-group --build $root "$output"
