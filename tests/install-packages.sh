#!/bin/sh
# Installs the Debian packages that are named in the given lists of tests/lib/packages/, if any is missing.
set -eu
cd "$(dirname "$0")/lib/packages"
missing=$(sed 's/#.*//' "$@" | xargs -n 1 | sort -u | while read -r package; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || echo "$package"
done)
[ -n "$missing" ] || exit 0
if [ "$(id -u)" = 0 ]; then set -- env; else set -- sudo env; fi
"$@" apt-get update -qq || echo "Some package lists could not be updated; trying those at hand." >&2
echo "$missing" | xargs "$@" DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends
