#!/bin/sh
# Runs every fuzz target of the root module in turn, each for the time given (10s by default).
set -eu
cd "$(dirname "$0")/.."

for dir in $(go list -f '{{.Dir}}' ./...); do
	for target in $(cat "$dir"/*_test.go 2>/dev/null | sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p'); do
		echo "== ${dir#"$PWD"/} $target"
		(cd "$dir" && go test -run '^$' -fuzz "^$target\$" -fuzztime "${1:-10s}" .)
	done
done
