"""How a thread waits in the scheduler's queue.

After a batch, each of its threads must run a little Python. If they slept until the GIL was free, every one would
first take longer to wake than it then runs. So a few are woken early, and spin until the one before them waits again.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

cdef extern from "Python.h" nogil:
    ctypedef void* PyThread_type_lock
    enum:
        PY_LOCK_ACQUIRED
    PyThread_type_lock PyThread_allocate_lock()
    void PyThread_free_lock(PyThread_type_lock lock)
    int PyThread_acquire_lock_timed(PyThread_type_lock lock, long long microseconds, bint stops_at_a_signal)
    void PyThread_release_lock(PyThread_type_lock lock)

cdef extern from "sched.h" nogil:
    int sched_yield()
    bint compare_and_swap "__sync_bool_compare_and_swap"(volatile int64_t* value, int64_t expected, int64_t new)

cdef enum:
    PATIENCE_NANOSECONDS = 100_000  # after which the running thread may have gone on to other work

cdef volatile int64_t running_since = 0  # when the last thread left its wait, or 0 if one has begun to wait since


cdef class Turn:
    """One thread waits until another gives it its turn. That may also happen first."""

    cdef PyThread_type_lock _lock

    def __cinit__(self):
        self._lock = PyThread_allocate_lock()
        if not self._lock:
            raise MemoryError
        PyThread_acquire_lock_timed(self._lock, 0, False)

    def __dealloc__(self):
        if self._lock:
            PyThread_free_lock(self._lock)

    def give(self):
        PyThread_release_lock(self._lock)

    def wait(self):
        global running_since
        cdef bint is_given = PyThread_acquire_lock_timed(self._lock, 0, False) == PY_LOCK_ACQUIRED
        while not is_given:
            with nogil:
                running_since = 0
                is_given = PyThread_acquire_lock_timed(self._lock, -1, True) == PY_LOCK_ACQUIRED
                while is_given and not _is_next():
                    sched_yield()
            PyErr_CheckSignals()


cdef bint _is_next() noexcept nogil:
    """Whether this thread may now take the GIL. The others then go on spinning."""
    cdef timespec clock
    cdef int64_t since = running_since
    clock_gettime(CLOCK_MONOTONIC, &clock)
    cdef int64_t now = clock.tv_sec * 1_000_000_000 + clock.tv_nsec
    return now - since > PATIENCE_NANOSECONDS and compare_and_swap(&running_since, since, now)
