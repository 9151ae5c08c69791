"""Compiles the package's .pyx files. Everything else about the package is in setup.cfg."""

import os
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

SHARED_CODE = "gpusparse_pyserini._util.cython_shared"  # what Cython would otherwise repeat in every module
DIRECTIVES = {"boundscheck": False, "wraparound": False, "initializedcheck": False, "cdivision": True}
MACROS = [
    ("Py_LIMITED_API", "0x030B0000"),  # one build serves Python 3.11 and every later version
    ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
]
FLAGS = [
    "-O3",
    "-g0",
    "-ffp-contract=off",  # a fused multiply-add would round differently from Lucene
    "-fno-trapping-math",  # which changes no result, and lets more loops run in vectors
]
HEADER = "gpusparse_pyserini/_util/stable_abi.h"
HEADERS = [str(path) for path in Path("gpusparse_pyserini").rglob("*.h")]


class BuildLoops(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extensions(self) -> None:
        import numpy
        from Cython.Build import cythonize

        self._check_compiler()
        translated = cythonize(
            self.extensions,
            build_dir=f"build/cython-numpy-{numpy.__version__}",  # C written for one NumPy may not compile with another
            compiler_directives=DIRECTIVES,
            shared_utility_qualified_name=SHARED_CODE,
            quiet=True,
        )
        c_files = {extension.name: extension.sources for extension in translated}
        for extension in self.extensions:
            extension.sources = c_files[extension.name]
            extension.include_dirs += [numpy.get_include(), "."]
        super().build_extensions()
        # After `pip install .`, a Python that is started in the clone imports the clone.
        self.copy_extensions_to_source()

    def _check_compiler(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <Python.h>\n")
            try:
                self.compiler.compile([str(probe)], folder)
            except (CCompilerError, ExecError, PlatformError, OSError):
                raise SystemExit(
                    "Error: installing gpusparse_pyserini from source needs a C compiler and Python.h. "
                    "Install gcc and Python's headers (`apt install gcc python3-dev` on Debian), or set CC."
                ) from None


def extension(name: str, sources: list[str]) -> Extension:
    flags = [*FLAGS, "-include", HEADER]
    return Extension(
        name, sources, depends=HEADERS, define_macros=MACROS, extra_compile_args=flags, py_limited_api=True
    )


loops = sorted(Path("gpusparse_pyserini").rglob("*.pyx"))
setup(
    ext_modules=[
        extension(SHARED_CODE, []),
        *(extension(".".join(path.with_suffix("").parts), [str(path)]) for path in loops),
    ],
    cmdclass={"build_ext": BuildLoops},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
