#!/bin/sh
# Installs the pinned test servers, DuckDB and the linter into .tools/. What is current is left alone.
# Usage: tools/install.sh [node] [minio] [lint]
set -eu
cd "$(dirname "$0")/.."

minio_version=2025.01.20.14.49.07
lint_version=2.12.2

have() { command -v "$1" >/dev/null 2>&1; }

# missing says what is absent. That is a failure under CI, where no test may be skipped.
missing() {
	echo "$1" >&2
	[ -z "${CI:-}" ] || exit 1
	echo "The tests that need it will be skipped." >&2
}

# from_conda installs conda-forge's package $1 at version $2 and links its program $3 into .tools/bin.
from_conda() {
	prefix=$PWD/.tools/$1-$2
	if [ ! -x "$prefix/bin/$3" ]; then
		conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
		echo "Installing $1 $2"
		rm -rf "$prefix"
		"$conda" create -q -y -p "$prefix" --override-channels -c conda-forge "$1=$2" >/dev/null || return 1
	fi
	ln -sf "../$1-$2/bin/$3" ".tools/bin/$3"
}

install_node() {
	if ! have node || ! have npm; then
		missing "Node.js and npm are missing; kinesis-mock, kinesalite, dynalite and DuckDB run on them. Install Node.js 20 or later: https://nodejs.org"
		return
	fi
	! cmp -s tools/package-lock.json .tools/node/installed || return 0
	echo "Installing kinesis-mock, kinesalite, dynalite and DuckDB"
	mkdir -p .tools/node
	cp tools/package.json tools/package-lock.json .tools/node/
	# The servers keep their data in memory, so their native LevelDB modules need no building.
	(cd .tools/node && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
	cp tools/package-lock.json .tools/node/installed
}

install_minio() {
	from_conda minio-server "$minio_version" minio || have minio ||
		missing "MinIO is missing. Put minio on PATH (go install github.com/minio/minio@latest), or install micromamba, mamba or conda and run make tools."
}

install_lint() {
	! from_conda golangci-lint "$lint_version" golangci-lint || return 0
	! .tools/bin/golangci-lint version 2>/dev/null | grep -q "version $lint_version " || return 0
	echo "Building golangci-lint $lint_version"
	rm -f .tools/bin/golangci-lint
	GOBIN=$PWD/.tools/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$lint_version"
}

mkdir -p .tools/bin
[ $# -gt 0 ] || set -- node minio lint
for part; do
	case $part in
	node | minio | lint) "install_$part" ;;
	*) echo "usage: tools/install.sh [node] [minio] [lint]" >&2 && exit 2 ;;
	esac
done
