"""Setting up and speeding up Triton's interpreter, which runs the kernels where there is no GPU.

The interpreter spends most of its time on working out types, and little on arithmetic. Each change here keeps a result
that Triton would work out again, or drops work that has no effect. Triton's own rules of arithmetic still apply.
"""

import threading
from dataclasses import replace
from functools import cache

import numpy as np


def speed_up_the_interpreter():
    import triton.language as tl
    from triton.runtime import interpreter

    # Triton checks each operation for overflow, and its interpreter then ignores the result.
    interpreter.interpreter_builder.options = replace(interpreter.interpreter_builder.options, sanitize_overflow=False)
    # It would copy torch's tensors to the host and back. Our arguments are addresses there.
    interpreter.GridExecutor._init_args_hst = lambda _, arguments, keywords: (arguments, keywords)
    interpreter.GridExecutor._restore_args_dev = lambda *_: None
    _patch_the_language_once(interpreter)
    _launch_one_kernel_at_a_time(interpreter)
    _remember_types(interpreter, tl)
    _remember_operands(interpreter.interpreter_semantic, tl)
    _sort_with_numpy(interpreter, tl)


def _patch_the_language_once(interpreter):
    """The interpreter replaces Triton's functions with its own at every call, and restores them after a launch."""
    patch, nothing_to_restore = cache(interpreter._patch_lang), interpreter._LangPatchScope()

    def patch_once(function):
        patch(function)
        return nothing_to_restore

    interpreter._patch_lang = patch_once


def _launch_one_kernel_at_a_time(interpreter):
    """The interpreter keeps the program's id in a global, and tests of several GPUs launch from several threads."""
    launch, lock = interpreter.GridExecutor.__call__, threading.Lock()

    def launch_alone(*arguments, **options):
        with lock:
            launch(*arguments, **options)

    interpreter.GridExecutor.__call__ = launch_alone


def _remember_types(interpreter, tl):
    interpreter._get_np_dtype = _remembered(interpreter._get_np_dtype, lambda kind: kind.name)
    builder = interpreter.interpreter_builder
    builder.get_block_ty = _remembered(builder.get_block_ty, lambda kind, shape: (kind.name, *shape))
    tl.block_type.with_element_ty = _remembered(tl.block_type.with_element_ty, lambda old, new: (old.name, new.name))

    initialise, attributes = tl.tensor.__init__, {}

    def initialise_like_the_last(tensor, handle, kind):
        if kind.name in attributes:
            vars(tensor).update(attributes[kind.name], handle=handle)
        else:
            initialise(tensor, handle, kind)
            attributes[kind.name] = vars(tensor) | {"handle": None}

    tl.tensor.__init__ = initialise_like_the_last


def _remember_operands(semantic, tl):
    """Skip the checks and conversions of a binary operator whose tensors are of types that needed no conversion."""
    convert, constants = semantic.binary_op_type_checking_impl, {}

    def describe(operand):
        return operand.type.name if isinstance(operand, tl.tensor) else (type(operand), operand)

    def convert_unless_known(left, right, *flags, **named_flags):
        key = describe(left), describe(right), flags, *named_flags.items()
        if known := constants.get(key):
            return left if known[0] is None else known[0], right if known[1] is None else known[1]
        converted = convert(left, right, *flags, **named_flags)
        pairs = list(zip((left, right), converted, strict=True))
        if all(old is new or not isinstance(old, tl.tensor) for old, new in pairs):
            constants[key] = [None if old is new else new for old, new in pairs]
        return converted

    semantic.binary_op_type_checking_impl = convert_unless_known


def _sort_with_numpy(interpreter, tl):
    """The interpreter runs Triton's sorting network one element at a time."""

    def sort(values, descending=False):
        ordered = np.sort(values.handle.data)[..., :: -1 if descending else 1].copy()
        return tl.tensor(interpreter.TensorHandle(ordered, values.dtype), values.type)

    tl.sort = sort


def _remembered(function, key_of):
    results = {}

    def remembered(*arguments):
        key = key_of(*arguments)
        if key not in results:
            results[key] = function(*arguments)
        return results[key]

    return remembered
