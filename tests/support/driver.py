"""A stand-in for NVIDIA's library, for the drivers and GPUs that no test machine has. It can run no kernel."""

import subprocess

_SOURCE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static int init(int flags) { return INIT; }
static int version(int* cuda) { *cuda = CUDA; return 0; }
static int count(int* gpus) { *gpus = GPUS; return 0; }
static int attribute(int* value, int name) { *value = name == 75 ? MAJOR : name == 76 ? 0 : 1 << 16; return 0; }
static int describe(int status, const char** text) { *text = "the driver's words"; return 0; }
static int context(void** made, int gpu) { *made = &made; return CONTEXT; }
static int memory(size_t* free, size_t* total) { *free = *total = 1ul << 34; return 0; }
static int allocate(void** made, size_t size) { *made = aligned_alloc(512, size / 512 * 512 + 512); return 0; }
static int module(void) { return MODULE; }
static int succeed(void) { return 0; }
#if CUDA >= 12000 || !CUDA
int cuGetProcAddress_v2(const char* name, void** function, int needs, long flags, void* found) {
    if (needs > CUDA) return CUDA ? 500 : 34;
    #define IS(text) !strcmp(name, text)
    *function = IS("cuInit") ? (void*)init : IS("cuDriverGetVersion") ? (void*)version
        : IS("cuDeviceGetCount") ? (void*)count : IS("cuDeviceGetAttribute") ? (void*)attribute
        : IS("cuGetErrorString") ? (void*)describe : IS("cuDevicePrimaryCtxRetain") ? (void*)context
        : IS("cuMemGetInfo") ? (void*)memory : IS("cuMemAlloc") || IS("cuMemHostAlloc") ? (void*)allocate
        : IS("cuModuleLoadData") ? (void*)module : (void*)succeed;
    return 0;
}
#endif
"""
# A stub has the version 0.
_WORKING = {"cuda": 12000, "gpus": 1, "major": 9, "init": 0, "context": 0, "module": 0}


def with_driver(folder, **changes):
    """The environment of a process with that library. `init`, `context` and `module` are statuses."""
    macros = [f"-D{name.upper()}={value}" for name, value in (_WORKING | changes).items()]
    compiler = ["cc", "-shared", "-fPIC", *macros, "-o", folder / "libcuda.so.1", "-xc", "-"]
    subprocess.run(compiler, input=_SOURCE, text=True, check=True, timeout=120)
    return {"LD_LIBRARY_PATH": str(folder)}
