#!/bin/sh
# Usage: check-release.sh SUITE DIRECTORY
# Bootstraps the Debian release SUITE, and runs the README's commands for installing, profiling and the demo in it,
# as a user with sudo. Leaves the result of `make static` there as DIRECTORY/bpfsampleprof. Needs root.
set -eu
tests=$(realpath "$(dirname "$0")/..")
# shellcheck source=tests/lib/private-apt.sh
. "$tests/lib/private-apt.sh"
suite=$1
mkdir -p "$2/packages"
directory=$(realpath "$2")
root=$(mktemp -d "$directory/root.XXXXXX")
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

# Every mount and process ends with these namespaces.
run_isolated() {
    unshare --mount --pid --fork --kill-child "$@"
}

mirror=$(private_apt_get_mirror)
run_isolated debootstrap --variant=minbase --include=sudo --cache-dir="$directory/packages" \
    "$suite" "$root" "$mirror" >"$directory/debootstrap.log"
cp /etc/hosts "$root/etc"
apt-config dump | sed -nE '/^Acquire::(https?::|Check-)/p' >"$root/etc/apt/apt.conf.d/50host"
chroot "$root" useradd --create-home tester
echo 'tester ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/tester"
mkdir "$root/home/tester/source"
git -C "$tests/.." ls-files -z --cached --others --exclude-standard |
    tar -cC "$tests/.." --null --ignore-failed-read -T - | tar -xC "$root/home/tester/source"
chroot "$root" chown -R tester: /home/tester

# shellcheck disable=SC2016 # The inner shell expands these.
run_isolated sh -ec '
    mount -t proc proc "$0/proc"
    mount --rbind /sys "$0/sys"
    mount --rbind /dev "$0/dev"
    chroot "$0" su --login tester --command "cd source && tests/vm/follow-readme.sh"' "$root"
cp "$root/home/tester/source/build/static/bpfsampleprof" "$directory"
echo "$suite: passed"
