#!/usr/bin/env bash
# Compiles the Java sources into the package, because users have a Java runtime but no compiler.
# With --check, fails unless the shipped classes are what the sources compile to.
# Needs javac 21 (other versions emit other bytes) and a Python with Pyserini 1.6, whose jar is the oldest.
set -euo pipefail
cd "$(dirname "$0")/.."

jar=$("${PYTHON:-python}" -c 'from gpusparse_pyserini._java.jvm import find_anserini_jar as f; print(f())')
shipped=gpusparse_pyserini/_java
classes=$(mktemp -d)
trap 'rm -r "$classes"' EXIT

"${JAVAC:-javac}" --release 21 -proc:none -g:none -classpath "$jar" -d "$classes" \
  conversion/ListExporter.java conversion/PostingsExporter.java conversion/QueryAnalyzer.java conversion/TermCounter.java
if [ "${1:-}" = --check ]; then
  for class in "$classes"/*; do
    cmp "$class" "$shipped/${class##*/}" || { echo "Run conversion/build.sh and commit its classes." >&2; exit 1; }
  done
else
  cp "$classes"/* "$shipped"
fi
