#!/bin/sh
# The PreToolUse hook of one run: guard.sh FOLDER OWNER-PID GUARD-COMMAND...
#
# An agent CLI goes ahead when its hook fails, so nothing passes here but the guard's own "pass".
# All else is left in FOLDER for the dorkos process that owns the run, which answers it.
PATH=/usr/bin:/bin:$PATH
call=$1/$$
owner=$2
shift 2

refuse() {
  printf '%s\n' "$1" >&2
  exit 2
}

cat >"$call.call" || refuse "dorkos cannot check this call"
"$@" <"$call.call" >"$call.verdict" 2>"$call.stderr" &
guard=$!
(
  trap 'kill $! 2>/dev/null; exit' TERM
  sleep 5 &
  wait $! && kill -9 $guard
) </dev/null >/dev/null 2>&1 &
watchdog=$!
wait $guard 2>/dev/null
status=$?
kill $watchdog 2>/dev/null
read -r verdict <"$call.verdict"
if [ $status = 0 ] && [ "$verdict" = '{"verdict":"pass"}' ]; then
  rm -f "$call".*
  exit 0
fi

echo $status >"$call.status" && mv "$call.status" "$call.waiting"
# A person may be asked. This gives up after about an hour, long before the CLI's own limit.
tries=0
until [ -e "$call.answer" ]; do
  tries=$((tries + 1))
  { [ $tries -lt 36000 ] && kill -0 "$owner" 2>/dev/null; } || refuse "nobody answered for this call"
  sleep 0.1
done
answer=$(cat "$call.answer")
rm -f "$call".*
case $answer in
pass) ;;
# The person has said yes, and is not to be asked again.
allow) echo '{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"allow"}}' ;;
*) refuse "${answer:-refused}" ;;
esac
