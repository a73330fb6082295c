#!/bin/sh
# Counts the words on stdin, and prints the commonest first.
tr -s ' \t' '\n\n' | sed '/^$/d' | sort | uniq -c | sort -k1,1nr -k2 | awk '{ print $1, $2 }'
