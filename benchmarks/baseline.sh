#!/usr/bin/env bash
# Builds today's benchmarks against an earlier revision of the library, for the flag -baseline.
# Usage: baseline.sh REVISION PROGRAM
set -euo pipefail
[ $# = 2 ] || { echo "usage: $0 REVISION PROGRAM" >&2; exit 2; }
revision=$1
program=$(cd "$(dirname "$2")" && pwd)/$(basename "$2")
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git archive "$revision" | tar -x -C "$work"

# Two files use the library's internal packages and its newest codecs, so they
# stay as the revision has them. All other files are today's.
find "$work/benchmarks" -name '*.go' ! -name codecs.go ! -name awkward.go -delete
for file in benchmarks/*.go; do
  [ -e "$work/$file" ] || cp "$file" "$work/$file"
done
cp benchmarks/go.mod benchmarks/go.sum "$work/benchmarks"

cd "$work/benchmarks"
go build -mod=mod -tags baseline -o "$program" .
