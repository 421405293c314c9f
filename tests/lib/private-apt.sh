# shellcheck shell=sh
# Sourced by the scripts that fetch what the system's apt is not set up for: source packages, or another
# architecture's. They keep their own package lists, so they need no root and change nothing in the system.

# Usage: private_apt_start DIRECTORY SED_SCRIPT [SETTING...]
# Makes apt's commands use DIRECTORY, which is absolute, with the system's sources as SED_SCRIPT edits them.
private_apt_start() {
    private=$1 edit=$2
    shift 2
    list='' parts=''
    eval "$(apt-config shell list Dir::Etc::SourceList/f parts Dir::Etc::SourceParts/d)"
    mkdir -p "$private/sources" "$private/lists/partial" "$private/cache/archives/partial"
    for file in "$list" "$parts"*.list "$parts"*.sources; do
        [ ! -f "$file" ] || sed -E "$edit" "$file" >"$private/sources/$(basename "$file")"
    done
    : >"$private/status"
    printf '%s;\n' 'Dir::Etc::SourceList "/dev/null"' "Dir::Etc::SourceParts \"$private/sources\"" \
        "Dir::State::Lists \"$private/lists\"" "Dir::State::status \"$private/status\"" \
        "Dir::Cache \"$private/cache\"" "APT::Sandbox::User \"$(id -un)\"" 'Acquire::Languages "none"' \
        "$@" >"$private/apt.conf"
    export APT_CONFIG="$private/apt.conf"
    apt-get -qq update || echo "Some package lists could not be updated; trying those at hand." >&2
}

# Usage: private_apt_start_for ARCHITECTURE DIRECTORY [SUITE]
# SUITE, such as trixie or unstable, replaces the system's sources with that suite on the same mirror.
private_apt_start_for() {
    sed_script=''
    if [ -n "${3-}" ]; then
        private_apt_add_suite "$2" deb "$3"
        sed_script=d
    fi
    private_apt_start "$2" "$sed_script" "APT::Architecture \"$1\"" "APT::Architectures \"$1\""
}

# Usage: private_apt_add_suite DIRECTORY TYPE SUITE
# Adds SUITE on the system's mirror to the sources in DIRECTORY. TYPE is deb or deb-src.
private_apt_add_suite() {
    mirror=$(private_apt_get_mirror)
    mkdir -p "$1/sources"
    echo "$2 [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $3 main" >"$1/sources/$3-only.list"
}

# Prints the URL from which the system's apt takes Debian's main archive.
private_apt_get_mirror() {
    # shellcheck disable=SC2016 # These are apt's variables.
    apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
        awk -v release="$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" '
            $1 == release && !found { print $2; found = 1 }
            END { if (!found) { print "apt has no source for Debian " release > "/dev/stderr"; exit 1 } }'
}
