"""Sharing a compiled loop that takes about a millisecond among cores.

The threads of threads.py need the GIL to start and to finish, which in a virtual machine takes longer than such a loop.
These helpers never need it.
"""

from posix.unistd cimport getpid

from .machine import core_count

cdef extern from "Python.h" nogil:
    unsigned long PyThread_start_new_thread(void (*run)(void*) noexcept nogil, void* argument)

cdef extern from "pthread.h" nogil:
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    int pthread_mutex_init(pthread_mutex_t* mutex, void* attributes)
    int pthread_mutex_lock(pthread_mutex_t* mutex)
    int pthread_mutex_unlock(pthread_mutex_t* mutex)
    int pthread_cond_init(pthread_cond_t* condition, void* attributes)
    int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex)
    int pthread_cond_signal(pthread_cond_t* condition)
    int sched_yield()
    int64_t add_atomically "__sync_fetch_and_add"(int64_t* value, int64_t more)  # which returns the value before

cdef enum:
    MOST_HELPERS = 15
    FEW_HELPERS = 7  # waking more pays only in a long loop
    STEPS_PER_FURTHER_HELPER = 64

ctypedef struct Loop:
    Work work
    void* job
    int64_t count
    int64_t step
    int64_t taken
    int64_t helpers  # that are working on it

cdef pthread_mutex_t mutex
cdef pthread_cond_t has_work
cdef Loop* offered = NULL  # guarded by the mutex
cdef int64_t helper_count = 0, process = 0


cdef int share(Work work, void* job, int64_t count, int64_t step) except -1:
    """Call `work` for each `step` of range(count). The caller works too, and releases the GIL if there are several."""
    global offered
    cdef Loop loop = Loop(work, job, count, step, 0, 0)
    cdef int64_t further_steps = (count - 1) // step
    if count <= step:
        _take_steps(&loop)
        return 0
    if process != getpid():  # threads do not survive a fork
        _start_helpers()
    with nogil:
        pthread_mutex_lock(&mutex)
        offered = &loop  # in place of any other caller's, who goes on with the helpers that it has
        pthread_mutex_unlock(&mutex)
        for _ in range(min(helper_count, further_steps, FEW_HELPERS + further_steps // STEPS_PER_FURTHER_HELPER)):
            pthread_cond_signal(&has_work)
        _take_steps(&loop)
        pthread_mutex_lock(&mutex)
        offered = NULL if offered == &loop else offered
        pthread_mutex_unlock(&mutex)
        while add_atomically(&loop.helpers, 0):
            sched_yield()
    return 0


cdef int _start_helpers() except -1:
    global offered, helper_count, process
    cdef int64_t wanted = min(core_count() - 1, MOST_HELPERS)  # which may let another thread get here first
    if process != getpid():
        pthread_mutex_init(&mutex, NULL)
        pthread_cond_init(&has_work, NULL)
        offered, helper_count, process = NULL, wanted, getpid()
        for _ in range(wanted):
            PyThread_start_new_thread(_help, NULL)  # if that fails, callers do more themselves
    return 0


cdef void _help(void* unused) noexcept nogil:
    cdef Loop* loop
    while True:
        pthread_mutex_lock(&mutex)
        while not offered or add_atomically(&offered.taken, 0) >= offered.count:
            pthread_cond_wait(&has_work, &mutex)
        loop = offered
        add_atomically(&loop.helpers, 1)
        pthread_mutex_unlock(&mutex)
        _take_steps(loop)
        add_atomically(&loop.helpers, -1)


cdef void _take_steps(Loop* loop) noexcept nogil:
    cdef int64_t start = add_atomically(&loop.taken, loop.step)
    while start < loop.count:
        loop.work(loop.job, start, min(start + loop.step, loop.count))
        start = add_atomically(&loop.taken, loop.step)
