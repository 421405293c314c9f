#!/bin/sh
# Usage: manual.sh PROGRAM. Prints the manual page: bpfsampleprof.1.in, with each command's --help at @COMMANDS@.
set -eu
program=$1
template=$(dirname "$0")/bpfsampleprof.1.in
# One line for each option.
export LC_ALL=C ARGP_HELP_FMT=rmargin=2000,opt-doc-col=200,no-dup-args-note

# shellcheck disable=SC2016 # The backquotes are those of the help.
to_roff() {
    sed -E '
        s/\\/\\e/g
        s/-/\\-/g
        s/`([^`]*)`/\\fB\1\\fR/g
        /^ *$/d
        /^The other commands/d
        /^ +(\\-., )?\\-\\-(help|usage|version) /d
        t escaped
        :escaped
        s/^(Usage|  or): +(bpfsampleprof [a-z]*)(.*)/.PP\n\\fB\2\\fR\3/; t
        s/^ ([^ ].*)/.PP\n\\fI\1\\fR/; t
        s/^ +((\\-., )?\\-[^ ]*) +(.*)/.TP\n\\fB\1\\fR\n\\\&\3/; t
        s/^ +(.*)/.RS 2\n.nf\n\\\&\1\n.fi\n.RE/; t
        s/^/.PP\n\\\&/'
}

version=$("$program" --version)
commands=$("$program" --help | sed -n 's/^The other commands.*: //p' | tr -d ,.)
sed "s/@VERSION@/$version/; /^@COMMANDS@/,\$d" "$template"
for command in record $commands; do
    help=$("$program" "$command" --help)
    echo ".SS $command"
    printf '%s\n' "$help" | to_roff
done
sed '1,/^@COMMANDS@/d' "$template"
