#!/bin/sh
# Usage: check-toolchain.sh debian-13|glibc-2.28 DIRECTORY
# Builds the profiler in DIRECTORY with a toolchain other than the system's, with warnings as errors. It
# installs nothing. `make check-toolchains` runs it.
set -eu
cd "$(dirname "$0")/../.."
mkdir -p "$2"
directory=$(realpath "$2")
root=$directory/root

# Runs the commands that need no privileges on each instruction of a small program, to catch a miscompilation.
run_commands() {
    profiler=$directory/bpfsampleprof program=$directory/program output=$directory/output
    rm -rf "$output"
    mkdir "$output"
    gcc -O2 -g tests/programs/busy_branch.c -o "$program"
    objdump -d -j .text "$program" | sed -nE 's/^ +([0-9a-f]+):.*\t.*\t.*/0x\1/p' |
        "$profiler" import - --elf "$program" -o "$output/imported"
    "$profiler" merge "$output/imported" tests/data/format_2 -o "$output/merged"
    "$profiler" report "$output/imported" --annotate main | grep -q busy_branch.c
    for format in llvm-binary gcc bolt pprof html; do
        "$profiler" export "$output/imported" --format $format
    done
    "$profiler" check "$program" --profile "$output/imported/program.afdo"
}

# Debian 13's programs run through its own dynamic linker, which GCC cannot do for `ld`, so the system's GCC links.
# The warnings that depend on data flow need optimization.
check_debian_13() {
    libraries=$(sed 's/#.*//' tests/lib/packages/build | grep -- '-dev$')
    tests/vm/fetch-sysroot.sh "$(dpkg --print-architecture)" "$root" "gcc $libraries" trixie
    library_directory=$root/usr/lib/$(gcc -print-multiarch)
    loader=$(echo "$library_directory"/ld-linux-*.so.?)
    wrapper=$loader,--library-path,$library_directory
    compiler="$loader --library-path $library_directory $(realpath "$root/usr/bin/gcc")"
    export PKG_CONFIG_SYSROOT_DIR="$root" PKG_CONFIG_LIBDIR="$library_directory/pkgconfig:$root/usr/share/pkgconfig"
    make -s BUILD="$directory" WERROR=-Werror CFLAGS=-O2 \
        CC="$compiler -wrapper $wrapper -B$root/usr/bin/ --sysroot=$root" \
        "$directory/user/main.o" "$directory/libbpfsampleprof.a"
    # libc.so and libm.so are linker scripts that name files in /lib and /lib64.
    ln -sf usr/lib usr/lib64 "$root"
    make -s BUILD="$directory" CC="gcc --sysroot=$root -B$library_directory" \
        LDFLAGS="-L$library_directory -Wl,--dynamic-linker=$loader,-rpath=$library_directory,--disable-new-dtags"
    trap 'cat "$directory/commands.log" >&2' EXIT
    (run_commands) >"$directory/commands.log" 2>&1
    trap - EXIT
}

# RHEL 8's glibc and kernel headers, and the three libiberty headers of Red Hat's binutils-devel. The other
# libraries are the system's, and may use a newer glibc.
check_glibc_2_28() {
    if ! command -v micromamba >/dev/null || [ "$(uname -m)" != x86_64 ]; then
        echo "glibc-2.28: skipped, since its sysroot needs micromamba and x86-64"
        exit 0
    fi
    if [ ! -e "$root/installed" ]; then
        rm -rf "$root"
        micromamba create --quiet --yes --prefix "$root" --override-channels -c conda-forge sysroot_linux-64=2.28
        touch "$root/installed"
    fi
    sysroot=$root/x86_64-conda-linux-gnu/sysroot
    headers=$directory/include
    rm -rf "$headers"
    mkdir "$headers"
    sed 's/#.*//' tests/lib/packages/build | grep -- '-dev$' | grep -vx 'libc6-dev\|libiberty-dev' |
        xargs -I {} echo {} libzycore-dev | xargs dpkg --listfiles |
        sed -nE 's,^(/usr/include/(x86_64-linux-gnu/)?[^/]+)$,\1,p' | grep -v -- '-linux-gnu$' | sort -u |
        xargs ln -s -t "$headers"
    (cd /usr/include/libiberty && cp -p ansidecl.h demangle.h libiberty.h "$headers")
    PKG_CONFIG_SYSTEM_INCLUDE_PATH=/usr/include:/usr/include/x86_64-linux-gnu \
        make -s BUILD="$directory" WERROR=-Werror CFLAGS=-O0 \
        CC="gcc --sysroot=$sysroot -B$sysroot/usr/lib64 -isystem $headers" \
        LDFLAGS="-L$sysroot/usr/lib64 -L/usr/lib/x86_64-linux-gnu -Wl,--allow-shlib-undefined"
    "$directory/bpfsampleprof" --version >/dev/null
    newest=$(objdump -T "$directory/bpfsampleprof" | grep -o 'GLIBC_2[0-9.]*' | sed '$a GLIBC_2.28' | sort -V | tail -n 1)
    [ "$newest" = GLIBC_2.28 ] || { echo "glibc-2.28: the executable needs $newest" >&2 && exit 1; }
}

case $1 in
debian-13) check_debian_13 ;;
glibc-2.28) check_glibc_2_28 ;;
*) echo "unknown toolchain '$1'" >&2 && exit 2 ;;
esac
echo "$1: passed"
