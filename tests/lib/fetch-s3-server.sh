#!/bin/sh
# Usage: fetch-s3-server.sh DIRECTORY
# Provides the MinIO server as DIRECTORY/bin/minio: the one in PATH, or else conda-forge's. Debian's S3 servers need a
# Ceph or Swift cluster. The status is 77 if there is neither minio nor micromamba.
set -eu
directory=$(realpath -m "$1")
mkdir -p "$(dirname "$directory")"
exec 9>"$directory.lock"
flock 9
[ ! -e "$directory/installed" ] || exit 0
rm -rf "$directory"
if command -v minio >/dev/null; then
    mkdir -p "$directory/bin"
    ln -s "$(command -v minio)" "$directory/bin/minio"
elif command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$directory" --override-channels -c conda-forge minio-server
else
    echo "The tests of s3:// need minio or micromamba in PATH." >&2
    exit 77
fi
touch "$directory/installed"
