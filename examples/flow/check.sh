#!/bin/sh
# The tests of tally.sh. Exits 1 if any fails.
cd "$(dirname "$0")" || exit 1
status=0

# expect INPUT OUTPUT [ARGUMENT...]
expect() {
    input=$1 wanted=$(printf '%b' "$2")
    shift 2
    got=$(printf '%b' "$input" | sh tally.sh "$@")
    if [ "$got" != "$wanted" ]; then
        printf 'For "%s", wanted:\n%s\nbut got:\n%s\n' "$input" "$wanted" "$got"
        status=1
    fi
}

expect '' ''
expect 'b a b\n' '2 b\n1 a'
expect '  b\ta\n\nc\n' '1 a\n1 b\n1 c'

exit $status
