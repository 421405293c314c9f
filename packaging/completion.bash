# Bash completion for bpfsampleprof. Commands, options and formats are read from the program's own --help.
# shellcheck shell=bash disable=SC2154 # _init_completion sets cur, prev, words, cword and split.

# One line for each option.
_bpfsampleprof_help() {
    LC_ALL=C ARGP_HELP_FMT=rmargin=2000 "${1/#\~\//$HOME/}" "$2" --help 2>/dev/null
}

_bpfsampleprof_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# Takes the help, and what it calls the value of the option.
_bpfsampleprof_value() {
    case $2 in
    DIR | *_DIR) _filedir -d ;;
    FILE | ELF | BINARY | PATH) _filedir ;;
    PID*) _pids ;;
    FORMAT) _bpfsampleprof_offer "$(sed -n '/^Formats/,$s/^  \([^ ]*\) .*/\1/p' <<<"$1")" ;;
    *\|*) _bpfsampleprof_offer "$(tr '|' '\n' <<<"$2" | grep '^[a-z]')" ;;
    esac
}

_bpfsampleprof() {
    # shellcheck disable=SC2034
    local cur prev words cword split
    _init_completion -s || return

    local index
    for ((index = 1; index < COMP_CWORD; index++)); do
        if [[ ${COMP_WORDS[index]} == -- ]]; then
            _command_offset $((index + 1))
            return
        fi
    done

    local commands command=record help
    commands="record $(_bpfsampleprof_help "$1" record | sed -n 's/^The other commands.*: //p' | tr -d ,.)"
    [[ $cword -gt 1 && " $commands " == *" ${words[1]} "* ]] && command=${words[1]}
    help=$(_bpfsampleprof_help "$1" "$command")

    local short long value options=
    while IFS=: read -r short long value; do
        if [[ $value && ($prev == "$long" || ($short && $prev == "$short")) ]]; then
            _bpfsampleprof_value "$help" "$value"
            return
        fi
        options+=" $long"
    done < <(sed -En 's/^ +((-.), )?(--[a-z0-9-]+)(=([^ ]+))?.*/\2:\3:\5/p' <<<"$help")
    $split && return

    if [[ $cword -eq 1 && $cur != -* ]]; then
        _bpfsampleprof_offer "$commands"
    elif [[ $cur == -* || $command == record ]]; then
        _bpfsampleprof_offer "$options"
    elif [[ ${help%%$'\n'*} == *DIR* ]]; then
        _filedir -d
    else
        _filedir
    fi
} && complete -F _bpfsampleprof bpfsampleprof
