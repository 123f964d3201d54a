# shellcheck shell=bash
failures=0

# expect STATUS PATTERN COMMAND...
expect() {
    local output status=0
    output=$("${@:3}" 2>&1) || status=$?
    if [[ $status == "$1" && $output =~ $2 ]]; then
        echo "passed at $SECONDS s: ${*:3}"
    else
        printf 'FAILED with status %s, wanting %s and "%s": %s\n%s\n' "$status" "$1" "$2" "${*:3}" "$output"
        failures=$((failures + 1))
    fi
}
