"""Operations that Triton lacks: a tile of accumulators in shared memory, and work that each warp does on its own.

Each has two forms. Where PTX is an NVIDIA compute capability, such as 90, it is inline assembly. Where PTX is 0 it is
plain Triton over a tile in global memory, which Triton's interpreter can run. Every tensor has the shape [THREADS].
"""

import triton
import triton.language as tl

from . import formats

# A kernel may only read globals that are constexpr. formats.py explains these.
LANES, LANE_BITS = map(tl.constexpr, (formats.LANES, formats.LANE_BITS))
PLACES, COLUMNS = map(tl.constexpr, (formats.PLACES, formats.COLUMNS))
SLOT_SHIFTS, SLOT_MASK = map(tl.constexpr, (formats.SLOT_SHIFTS, (1 << formats.SLOT_BITS) - 1))
QUANTISED_SHIFTS, SHARED_MASK = map(tl.constexpr, (formats.QUANTISED_SHIFTS, (1 << formats.SHARED_BITS) - 1))
MAX_QUANTISED, LEVELS = map(tl.constexpr, (formats.MAX_QUANTISED, formats.LEVELS))

PRODUCTS, COUNTED_PRODUCTS, HIGH_BYTES = map(tl.constexpr, range(3))  # what `add_packet` adds
MATCHES = tl.constexpr(127)  # with COUNTED_PRODUCTS, the bits of an accumulator that count its postings


def _add_packet(product: str) -> tl.constexpr:
    """PTX that adds the six postings of $2 and $3 to the tile $1, if $5. `product` makes `value` from `impact`.

    A slot's address is four times its number. Each of the three quantised impacts is unpacked by another instruction,
    so that the work is shared among the GPU's arithmetic pipes.
    """
    unpackings = ["prmt.b32 impact, b, 0, 0x4441;", "dp4a.u32.u32 impact, b, 0x10000, 0;", "shr.u32 impact, b, 24;"]
    mask, lines = SLOT_MASK.value << 2, []
    for half in ("$2", "$3"):
        lines.append(f"mov.b64 {{a, b}}, {half};")
        for slot_shift, unpacking in zip(formats.SLOT_SHIFTS, unpackings, strict=True):
            address = f"shf.r.wrap.b32 at, a, b, {slot_shift - 2};" if slot_shift else "shl.b32 at, a, 2;"
            lines.append(f"{address} and.b32 at, at, {mask}; add.u32 at, at, $1; {unpacking} {product}")
            lines.append("red.shared.add.u32 [at], value;")
    return tl.constexpr(f"""{{
        .reg .pred off; .reg .b32 a, b, at, impact, value, even, odd, other;
        mov.u32 $0, 0; setp.eq.s32 off, $5, 0; @off bra DONE;
        and.b32 even, $4, 0xFF00FF; prmt.b32 odd, $4, 0, 0x4341; {" ".join(lines)}
        DONE: }}""")


_ADD_PRODUCTS = _add_packet("mul.lo.u32 value, impact, $4;")
_ADD_AND_COUNT = _add_packet(f"mul.lo.u32 value, impact, $4; lop3.b32 value, value, {~MATCHES.value}, 1, 0xEA;")
_ADD_HIGH_BYTES = _add_packet(
    "mad.lo.u32 value, impact, even, 0xFF00FF; mad.lo.u32 other, impact, odd, 0xFF00FF; "
    "prmt.b32 value, value, other, 0x7351;"
)


@triton.jit
def open_tile(scratch: tl.tensor, TILE: tl.constexpr, THREADS: tl.constexpr, PTX: tl.constexpr) -> tl.tensor:
    """The address of this program's tile of int32 words. All are zero after the next barrier.

    With PTX, the launch must ask for the tile's bytes as dynamic shared memory, and Triton must use none. An array
    that a kernel declares may have only 48 KiB, so the one here only marks where the dynamic memory starts.
    """
    if PTX:
        tile = tl.inline_asm_elementwise(
            "{ .shared .align 128 .b32 tile[4]; mov.u32 $0, tile; }", "=r", [], tl.int32, False, 1
        )
    else:
        tile = scratch + (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)).to(tl.int64) * TILE
    zeros = tl.zeros([THREADS], tl.int32)
    for step in tl.static_range(TILE // 4 // THREADS):
        put_words(tile, (step * THREADS + tl.arange(0, THREADS)) * 4, (zeros, zeros, zeros, zeros), zeros == 0, PTX)
    return tile


@triton.jit
def from_lane(values: tl.tensor, threads: tl.tensor, PTX: tl.constexpr) -> tl.tensor:
    """Give each thread the value of the thread that `threads` names. With PTX, that is a lane of its own warp."""
    if PTX:
        shuffle: tl.constexpr = "shfl.sync.idx.b32 $0, $1, $2, 31, -1;"
        values = tl.inline_asm_elementwise(shuffle, "=r,r,r", [values, threads], tl.int32, False, 1)
    else:
        values = tl.gather(values, threads, 0)
    return values


@triton.jit
def from_lanes(
    values: tl.tensor, lanes: tl.tensor, FIRST: tl.constexpr, COUNT: tl.constexpr, PTX: tl.constexpr
) -> tl.tensor:
    """Give each thread the bitwise or of the values of COUNT threads of its warp, from FIRST.

    `lanes` numbers a warp's threads in order, and may start below 0. COUNT is a power of two that divides FIRST.
    """
    if PTX >= 80:
        # A shuffle would take a turn in the pipe to shared memory, and that pipe is what limits the kernel.
        joined = tl.inline_asm_elementwise(
            """{ .reg .pred mine; .reg .b32 value; and.b32 value, $2, $4; setp.eq.s32 mine, value, $3;
            selp.b32 value, $1, 0, mine; redux.sync.or.b32 $0, value, -1; }""",
            "=r,r,r,n,n",
            [values, lanes, tl.full([], FIRST, tl.int32), tl.full([], -COUNT, tl.int32)],
            tl.int32,
            False,
            1,
        )
    else:
        joined = tl.zeros_like(values)
        for step in tl.static_range(COUNT):
            joined |= from_lane(values, tl.arange(0, values.shape[0]) - lanes + (FIRST + step), PTX)
    return joined


@triton.jit
def any_in_warp(flags: tl.tensor, PTX: tl.constexpr) -> tl.tensor:
    """Whether any flag of the warp is set, as a scalar for a loop that has no barrier.

    Without PTX, whether any flag of the program is set.
    """
    if PTX:
        # One statement cannot take a tensor and give a scalar, so two share a scope.
        vote: tl.constexpr = "mov.u32 $0, 0; { .reg .pred any; setp.ne.s32 any, $1, 0; vote.sync.any.pred any, any, -1;"
        tl.inline_asm_elementwise(vote, "=r,r", [flags.to(tl.int32)], tl.int32, False, 1)
        found = tl.inline_asm_elementwise("selp.b32 $0, 1, 0, any; }", "=r", [], tl.int32, False, 1)
    else:
        found = tl.max(flags.to(tl.int32))
    return found != 0


@triton.jit
def lowest_bit(bits: tl.tensor) -> tl.tensor:
    """The number of the lowest bit that is set, or 0 if none is. That number is the bit's exponent as a float."""
    lowest = (bits ^ bits & bits - 1).to(tl.uint32)
    return tl.maximum((lowest.to(tl.float32).to(tl.int32, bitcast=True) >> 23) - 127, 0)


@triton.jit
def warp_share(total: tl.tensor, per_warp: tl.tensor, PTX: tl.constexpr) -> tl.tensor:
    """How many of `total` chunks this warp adds, if each warp in turn takes `per_warp`. Without PTX, `per_warp`."""
    if PTX:
        thread = tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], tl.int32, True, 1)
        per_warp = tl.minimum(per_warp, total - (thread >> LANE_BITS) * per_warp)
    return per_warp


@triton.jit
def load_packet(packets: tl.tensor, number: tl.tensor, wanted: tl.tensor, PTX: tl.constexpr) -> tl.tuple:
    """Both int64 halves of a packet, in one load. The halves are undefined where `wanted` is 0."""
    if PTX:
        # Both are written first, or the assembler would keep their registers for the whole kernel.
        low, high = tl.inline_asm_elementwise(
            """{ .reg .pred on; setp.ne.s32 on, $4, 0; mad.wide.u32 $0, $3, 16, $2; mov.b64 $1, 0;
            @on ld.global.nc.v2.b64 {$0, $1}, [$0]; }""",
            "=&l,=&l,l,r,r",
            [packets.to(tl.int64), number, wanted.to(tl.int32)],
            (tl.int64, tl.int64),
            False,
            1,
        )
    else:
        at = packets + number.to(tl.int64) * 2
        low, high = tl.load(at, wanted != 0, 0), tl.load(at + 1, wanted != 0, 0)
    return low, high


@triton.jit
def add_packet(
    tile: tl.tensor, packet: tl.tuple, factors: tl.tensor, wanted: tl.tensor, FORM: tl.constexpr, PTX: tl.constexpr
) -> None:
    """Add the six quantised impacts of each thread's packet, times `factors`, to their slots in the tile.

    With HIGH_BYTES, `factors` holds four factors of one byte, and each adds the high byte of its product, rounded up.
    """
    if PTX:
        operands = [tile, packet[0], packet[1], factors, wanted]
        text: tl.constexpr = (_ADD_PRODUCTS, _ADD_AND_COUNT, _ADD_HIGH_BYTES)[FORM]
        tl.inline_asm_elementwise(text, "=r,r,l,l,r,r", operands, tl.int32, False, 1)
    else:
        even, odd = factors & 0xFF00FF, factors >> 8 & 0xFF00FF
        for half in tl.static_range(2):
            for place in tl.static_range(PLACES):
                slot = (packet[half] >> SLOT_SHIFTS[place]).to(tl.int32) & SLOT_MASK
                impact = (packet[half] >> QUANTISED_SHIFTS[place]).to(tl.int32) & MAX_QUANTISED
                if FORM == HIGH_BYTES:
                    value = impact * even + 0xFF00FF >> 8 & 0xFF00FF | impact * odd + 0xFF00FF & ~0xFF00FF
                elif FORM == COUNTED_PRODUCTS:
                    value = (impact * factors | MATCHES) - (MATCHES - 1)
                else:
                    value = impact * factors
                tl.atomic_add(tile + slot, value, wanted != 0, "relaxed", "cta")


@triton.jit
def take_words(tile: tl.tensor, slot: tl.tensor, PTX: tl.constexpr) -> tl.tuple:
    """Read and clear the four words from each thread's slot, which is a multiple of four."""
    if PTX >= 90:
        words = tl.inline_asm_elementwise(
            """{ .reg .b64 low, high; .reg .b128 all; mov.b64 low, 0; mov.b128 all, {low, low};
            atom.shared.exch.b128 all, [$4], all; mov.b128 {low, high}, all;
            mov.b64 {$0, $1}, low; mov.b64 {$2, $3}, high; }""",
            "=r,=r,=r,=r,r",
            [tile + slot * 4],
            (tl.int32, tl.int32, tl.int32, tl.int32),
            False,
            1,
        )
    elif PTX:
        words = tl.inline_asm_elementwise(
            "ld.shared.v4.b32 {$0, $1, $2, $3}, [$4]; st.shared.v4.b32 [$4], {0, 0, 0, 0};",
            "=&r,=&r,=&r,=&r,r",
            [tile + slot * 4],
            (tl.int32, tl.int32, tl.int32, tl.int32),
            False,
            1,
        )
    else:
        words = ()
        for place in tl.static_range(4):
            words += (tl.atomic_xchg(tile + slot + place, 0, None, "relaxed", "cta"),)
    return words


@triton.jit
def put_words(tile: tl.tensor, slot: tl.tensor, words: tl.tuple, mask: tl.tensor, PTX: tl.constexpr) -> None:
    """Write four words from each thread's slot."""
    if PTX:
        tl.inline_asm_elementwise(
            "{ .reg .pred on; setp.ne.s32 on, $6, 0; @on st.shared.v4.b32 [$1], {$2, $3, $4, $5}; mov.u32 $0, 0; }",
            "=r,r,r,r,r,r,r",
            [tile + slot * 4, words[0], words[1], words[2], words[3], mask.to(tl.int32)],
            tl.int32,
            False,
            1,
        )
    else:
        for place in tl.static_range(4):
            tl.store(tile + slot + place, words[place], mask)
