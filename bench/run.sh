#!/bin/sh
# Runs, checks and times every kernel in this folder. `./run.sh --help` lists the options.
case $0 in
*/*) here=${0%/*} ;;
*) here=. ;;
esac
exec "$here/bin/polyacc-bundle" "$@"
