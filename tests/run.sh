#!/bin/sh
# Installs what the tests need on Debian 12, builds, and runs them. Recording takes root, so it uses sudo.
set -eu
cd "$(dirname "$0")/.."
tests/install-packages.sh build test static
# With status 77 there is no way to install the S3 server, and its tests skip.
tests/lib/fetch-s3-server.sh build/toolchains/minio || [ $? = 77 ]
make -j"$(nproc)" test-programs
if [ "$(id -u)" = 0 ]; then
    make test
else
    sudo env PATH="$PATH:/usr/sbin" make test
fi
