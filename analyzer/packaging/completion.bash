# bash completion for poolwatch. Commands, options and their values are read from its --help.
# shellcheck shell=bash

_poolwatch_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "$current")
}

_poolwatch_value() {
    local placeholder=$1 description=$2
    case $placeholder in
    FILE) compopt -o default 2>/dev/null ;;
    DIR) compopt -o dirnames 2>/dev/null ;;
    CMD) _poolwatch_offer -c && compopt -o default 2>/dev/null ;;
    PID) _poolwatch_offer -W "$(cd /proc && echo [0-9]*)" ;;
    *) # as in "Colour the text: auto, always or never"
        [[ $description =~ :\ ([a-z, ]+)\ or\ ([a-z]+) ]] &&
            _poolwatch_offer -W "${BASH_REMATCH[1]//,/} ${BASH_REMATCH[2]}" ;;
    esac
}

# Completes the command line that starts at word $1.
_poolwatch_command_line() {
    if declare -F _command_offset >/dev/null; then
        _command_offset "$1"
    elif (($1 == COMP_CWORD)); then
        _poolwatch_value CMD
    else
        _poolwatch_value FILE
    fi
}

_poolwatch() {
    local program=${1/#\~/$HOME} command=${COMP_WORDS[1]} current=${COMP_WORDS[COMP_CWORD]#=}
    local commands help operand i
    COMPREPLY=()
    commands=$("$program" --help 2>/dev/null | sed -nE 's/^  ([a-z]+) +([A-Z]*)  +[A-Z].*/\1 \2/p')
    if ((COMP_CWORD == 1)); then
        _poolwatch_offer -W "${commands//[[:upper:]]/} --help --version"
        return
    fi
    [[ $commands =~ (^|$'\n')"$command "([A-Z]*) ]] || return
    operand=${BASH_REMATCH[2]}
    help=$(ARGP_HELP_FMT=rmargin=9999 "$program" "$command" --help)

    # bash splits --name=value into three words.
    for ((i = 2; i < COMP_CWORD; i++)); do
        if [[ $help =~ "  ${COMP_WORDS[i]}="([A-Z]+)([^$'\n']*) ]]; then
            [[ ${COMP_WORDS[++i]} == = ]] && ((i++))
            ((i >= COMP_CWORD)) || continue
            _poolwatch_value "${BASH_REMATCH[@]:1}"
            return
        elif [[ $operand == CMD && (${COMP_WORDS[i]} == -- || ${COMP_WORDS[i]} != -*) ]]; then
            [[ ${COMP_WORDS[i]} == -- ]] && ((i++))
            _poolwatch_command_line "$i"
            return
        fi
    done

    if [[ $current == -* || ! $operand ]]; then
        _poolwatch_offer -W "$(sed -nE 's/^ +(-h, )?(--[a-z-]+).*/\2/p' <<<"$help")"
    else
        _poolwatch_value "$operand"
    fi
}

complete -F _poolwatch poolwatch
