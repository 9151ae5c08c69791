"""Triton's interpreter, which runs the kernels where there is no GPU, takes most of the tests' time."""

from dataclasses import replace
from functools import cache


def speed_up_the_interpreter():
    from triton.runtime import interpreter

    # It spends a fifth of its time on overflow checks, and then discards their results.
    interpreter.interpreter_builder.options = replace(interpreter.interpreter_builder.options, sanitize_overflow=False)

    # It spends a third on patching Triton's language at each call within a kernel, though the launch has done that.
    patch_once = cache(interpreter._patch_lang)

    def call_within_a_kernel(function, *arguments, **keywords):
        patch_once(function.fn)
        return function.rewrite()(*arguments, **keywords)

    interpreter.InterpretedFunction.__call__ = call_within_a_kernel
