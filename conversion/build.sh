#!/usr/bin/env bash
# Compiles the exporter into the package, because users have a Java runtime but no compiler.
# With --check, fails unless the shipped class is what the source compiles to.
# Needs javac 17 (other versions emit other bytes) and a Python with Pyserini 1.6, whose jar is the oldest.
set -euo pipefail
cd "$(dirname "$0")/.."

jar=$("${PYTHON:-python}" -c 'from gpusparse_pyserini._anserini.java import find_anserini_jar as f; print(f())')
shipped=gpusparse_pyserini/_anserini/PostingsExporter.class
classes=$(mktemp -d)
trap 'rm -r "$classes"' EXIT

"${JAVAC:-javac}" --release 17 -proc:none -g:none -classpath "$jar" -d "$classes" conversion/PostingsExporter.java
if [ "${1:-}" = --check ]; then
  cmp "$classes/PostingsExporter.class" "$shipped" || { echo "Run conversion/build.sh and commit $shipped." >&2; exit 1; }
else
  cp "$classes/PostingsExporter.class" "$shipped"
fi
