"""The child process that runs the Java exporter: python export_process.py INDEX PIPE WITH_STORED JVM_OPTION...

It takes JAVA_HOME and CLASSPATH from its environment, and saves a second by not importing our package.
"""

import sys

if __name__ == "__main__":
    import jnius_config

    jnius_config.add_options(*sys.argv[4:])
    from jnius import autoclass

    autoclass("PostingsExporter").export(*sys.argv[1:3], sys.argv[3] == "True")
