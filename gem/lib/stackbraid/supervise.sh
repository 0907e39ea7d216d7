#!/bin/sh
# Runs the recorder, "$@", as no child of Ruby's, so that `Process.waitall` does not wait for it.
#
#   standard input  a line to begin, and a line to end. Its end, when Ruby dies, does the same.
#                   The line `wait` leaves the recorder to end by itself.
#   descriptor 3    is left to the recorder, which says there that it is sampling.
#   descriptor 4    takes the supervisor's pid, and at last the recorder's exit status.
#
# It must lead a process group of its own.

exec 5<&0
{
  read -r _ || exit
  "$@" </dev/null 4>&- &
  exec 3>&-
  trap '' TERM
  read -r order
  # The group's id is still ours, whereas the pid of a recorder that has ended may be another's.
  [ "$order" = wait ] || kill -s TERM 0
  wait "$!"
  echo "$?" >&4
} <&5 5<&- &
echo "$!" >&4
