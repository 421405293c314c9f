#!/bin/sh
# Runs in the fresh root of check-release.sh, from the top of the source tree.
set -eu

# Usage: run_readme_block NUMBER. Runs the shell code block with that position in the README.
run_readme_block() {
    commands=$(awk -v number="$1" '/^```/ { inside = /sh$/ && ++count == number; next } inside' "$readme")
    sh -exc "${commands:?the README has no shell block $1}"
}

readme=$PWD/README.md
run_readme_block 1
sudo bpfsampleprof check

mkdir "$HOME/app"
cp tests/programs/busy_branch.c "$HOME/app/app.c"
(
    cd "$HOME/app"
    run_readme_block 2
    clang -O2 -g -fdebug-info-for-profiling -fprofile-sample-use=prof/app.prof -S -emit-llvm app.c
    grep branch_weights app.ll
)

tests/demo.sh

make -s deb
tests/install-packages.sh static
make -s -j"$(nproc)" static
