"""The child process that runs the Java exporter: python -m ... INDEX PIPE."""

import sys

from .java import start_jvm

if __name__ == "__main__":
    start_jvm("-Xmx768m", "-XX:+UseSerialGC")
    from jnius import autoclass

    autoclass("PostingsExporter").export(*sys.argv[1:])
