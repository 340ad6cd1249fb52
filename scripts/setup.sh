#!/bin/sh
# Installs and builds whatever is missing or out of date, so that a fresh clone needs one command.
set -eu
cd "$(dirname "$0")/.."

# Native modules are built for one version of Node.
installed="node_modules/.installed-$(node -p process.versions.modules)"
if ! cmp -s package-lock.json "$installed"; then
  # The `prepare` script builds.
  npm ci --include=dev >&2
  cp package-lock.json "$installed"
fi
if [ ! -f dist/.built ] || [ -n "$(find src dashboard package.json tsconfig*.json -newer dist/.built)" ]; then
  npm run --silent build >&2
fi
