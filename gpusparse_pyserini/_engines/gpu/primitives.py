"""Operations that Triton lacks: a tile of sums in shared memory, and moves between the lanes of a warp.

Each has two forms. Where PTX is an NVIDIA compute capability, such as 90, it is inline assembly. Where PTX is 0 it is
plain Triton over a tile in global memory, which Triton's interpreter can run. Every tensor has the shape [THREADS].
"""

import triton
import triton.language as tl

from . import packing
from .constants import LANE_BITS, LANES, MAX_POSTING_WEIGHT, PLACES, SLOT_MASK, SLOT_SHIFTS, UPPER_HALF, WEIGHT_BITS


def _add_half(operand: str) -> str:
    """PTX that does `unpack` for the three postings in a 64-bit operand, and adds each to its slot in the tile $1.

    A slot's address is four times its number, so a shift that is two short gives it. dp2a picks a weight's byte out of
    the low word and multiplies it by the query weight, which is in the low half of $4 and the high half of `upper`.
    """
    first, second, third = packing.SLOT_SHIFTS
    address = f"and.b32 at, at, {SLOT_MASK.value << 2}; add.u32 at, at, $1;"
    return f"""
        mov.b64 {{a, b}}, {operand};
        shf.r.wrap.b32 at, a, b, {first - 2}; {address}
        dp2a.lo.u32.u32 value, $4, a, 0; red.shared.add.u32 [at], value;
        shr.u32 at, b, {second - 32 - 2}; {address}
        dp2a.lo.u32.u32 value, upper, a, 0; red.shared.add.u32 [at], value;
        shr.u32 at, b, {third - 32}; mad.lo.u32 at, at, 4, $1;
        dp2a.hi.u32.u32 value, $4, a, 0; red.shared.add.u32 [at], value;"""


_OPEN_TILE = tl.constexpr(f"{{ .shared .align 16 .b32 tile[{1 << packing.SLOT_BITS}]; mov.u32 $0, tile; }}")
_ADD_VECTOR = tl.constexpr(f"""{{
        .reg .pred off; .reg .b32 a, b, upper, at, value;
        mov.u32 $0, 0; setp.eq.s32 off, $5, 0; @off bra DONE;
        shl.b32 upper, $4, 16; {_add_half("$2")} {_add_half("$3")}
        DONE: }}""")


@triton.jit
def open_tile(scratch: tl.tensor, TILE: tl.constexpr, THREADS: tl.constexpr, PTX: tl.constexpr) -> tl.tensor:
    """The address of this program's tile of int32 sums. They are all zero after the next barrier."""
    if PTX:
        tile = tl.inline_asm_elementwise(_OPEN_TILE, "=r", [], tl.int32, False, 1)
    else:
        tile = scratch + (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)).to(tl.int64) * TILE
    for step in tl.static_range(TILE // 4 // THREADS):
        take_four(tile, step * THREADS * 4, THREADS, PTX)
    return tile


@triton.jit
def from_lane(values: tl.tensor, lane: tl.tensor, PTX: tl.constexpr) -> tl.tensor:
    """Give each thread the value that one lane of its warp has."""
    if PTX >= 80:
        # A shuffle would take a turn in the pipe to shared memory, and that pipe is what limits the kernel.
        mine = tl.where(tl.arange(0, values.shape[0]) % LANES == lane, values, 0)
        value = tl.inline_asm_elementwise("redux.sync.or.b32 $0, $1, -1;", "=r,r", [mine], tl.int32, False, 1)
    elif PTX:
        value = tl.inline_asm_elementwise(
            "shfl.sync.idx.b32 $0, $1, $2, 31, -1;", "=r,r,r", [values, lane], tl.int32, False, 1
        )
    else:
        value = tl.gather(values, tl.arange(0, values.shape[0]) // LANES * LANES + lane, 0)
    return value


@triton.jit
def warp_share(total: tl.tensor, per_warp: tl.tensor, PTX: tl.constexpr) -> tl.tensor:
    """How many of `total` pieces this warp adds, if each warp in turn takes `per_warp`. Without PTX, `per_warp`."""
    if PTX:
        thread = tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], tl.int32, True, 1)
        per_warp = tl.minimum(per_warp, total - (thread >> LANE_BITS) * per_warp)
    return per_warp


@triton.jit
def load_vector(pointer: tl.tensor, mask: tl.tensor, PTX: tl.constexpr) -> tl.tuple:
    """Both halves of a vector of postings, in one load. They are undefined where the mask is off."""
    if PTX:
        low, high = tl.inline_asm_elementwise(
            "{ .reg .pred on; setp.ne.s32 on, $3, 0; @on ld.global.nc.v2.b64 {$0, $1}, [$2]; }",
            "=l,=l,l,r",
            [pointer.to(tl.int64), mask.to(tl.int32)],
            (tl.int64, tl.int64),
            False,
            1,
        )
    else:
        low, high = tl.load(pointer, mask, 0), tl.load(pointer + 1, mask, 0)
    return low, high


@triton.jit
def unpack(half: tl.tensor, PLACE: tl.constexpr) -> tl.tuple:
    """The slot and weight of one of the three postings in half of a vector."""
    slot = (half >> SLOT_SHIFTS[PLACE]).to(tl.int32) & SLOT_MASK
    return slot, (half >> WEIGHT_BITS * PLACE).to(tl.int32) & MAX_POSTING_WEIGHT


@triton.jit
def add_vector(
    tile: tl.tensor, low: tl.tensor, high: tl.tensor, weight: tl.tensor, mask: tl.tensor, PTX: tl.constexpr
) -> None:
    """Add the six postings of each thread's vector, times a 16-bit query weight, to their slots in the tile."""
    if PTX:
        tl.inline_asm_elementwise(
            _ADD_VECTOR,
            "=r,r,l,l,r,r",
            [tile, low, high, weight, mask.to(tl.int32)],
            tl.int32,
            False,
            1,
        )
    else:
        for half in tl.static_range(2):
            for place in tl.static_range(PLACES):
                slot, posting_weight = unpack(high if half else low, place)
                tl.atomic_add(tile + slot, posting_weight * weight, mask, "relaxed", "cta")


@triton.jit
def take_four(tile: tl.tensor, FIRST_SLOT: tl.constexpr, THREADS: tl.constexpr, PTX: tl.constexpr) -> tl.tuple:
    """Read and clear four sums for each thread: thread t has the slots from FIRST_SLOT + 4 * t."""
    slot = tl.arange(0, THREADS) * 4
    if PTX:
        scores = tl.inline_asm_elementwise(
            "ld.shared.v4.b32 {$0, $1, $2, $3}, [$4 + $5]; st.shared.v4.b32 [$4 + $5], {0, 0, 0, 0};",
            "=r,=r,=r,=r,r,n",
            [tile + slot * 4, tl.full([], FIRST_SLOT * 4, tl.int32)],
            (tl.int32, tl.int32, tl.int32, tl.int32),
            False,
            1,
        )
    else:
        scores = ()
        for place in tl.static_range(4):
            scores += (tl.atomic_xchg(tile + FIRST_SLOT + slot + place, 0, None, "relaxed", "cta"),)
    return scores


@triton.jit
def emit_four(
    scores: tl.tuple,
    FIRST_SLOT: tl.constexpr,
    allowed: tl.tensor,
    threshold: tl.tensor,
    tile_number: tl.tensor,
    tiles: tl.tensor,
    count: tl.tensor,
    candidates: tl.tensor,
    capacity: tl.tensor,
    PTX: tl.constexpr,
) -> None:
    """Append the candidates among the sums from `take_four`.

    A sum is a candidate if it reaches `threshold` and its bit among the low four of `allowed` is set. Each is counted
    in `count`, and stored in `candidates` as sum << UPPER_HALF | document while there is room.
    """
    if PTX:
        # Few scores do, so one branch skips all of this; masks would cost an instruction for every line.
        tl.inline_asm_elementwise(
            """{
            .reg .pred p; .reg .b32 a, b, c, d, best, doc, at; .reg .b64 candidate, address;
            mov.u32 $0, 0; max.s32 best, $1, $2; max.s32 best, best, $3; max.s32 best, best, $4;
            setp.lt.s32 p, best, $5; @p bra DONE;
            and.b32 at, $11, 1; setp.ne.s32 p, at, 0; selp.b32 a, $1, 0, p;
            and.b32 at, $11, 2; setp.ne.s32 p, at, 0; selp.b32 b, $2, 0, p;
            and.b32 at, $11, 4; setp.ne.s32 p, at, 0; selp.b32 c, $3, 0, p;
            and.b32 at, $11, 8; setp.ne.s32 p, at, 0; selp.b32 d, $4, 0, p;
            max.s32 best, a, b; max.s32 best, best, c; max.s32 best, best, d;
            setp.lt.s32 p, best, $5; @p bra DONE;
            mov.u32 doc, %tid.x; mad.lo.u32 doc, doc, 4, $12; mad.lo.u32 doc, doc, $7, $6;
            LOOP: .pragma "nounroll";
            setp.lt.s32 p, a, $5; @p bra NEXT;
            atom.relaxed.gpu.global.add.u32 at, [$8], 1; setp.lt.u32 p, at, $10;
            mov.b64 candidate, {doc, a}; mad.wide.u32 address, at, 8, $9; @p st.global.b64 [address], candidate;
            NEXT: mov.u32 a, b; mov.u32 b, c; mov.u32 c, d; mov.u32 d, -1; add.u32 doc, doc, $7;
            setp.ge.s32 p, a, 0; @p bra LOOP;
            DONE: }""",
            "=r,r,r,r,r,r,r,r,l,l,r,r,r",
            [
                scores[0],
                scores[1],
                scores[2],
                scores[3],
                threshold,
                tile_number,
                tiles,
                count.to(tl.int64),
                candidates.to(tl.int64),
                capacity,
                allowed,
                tl.full([], FIRST_SLOT, tl.int32),
            ],
            tl.int32,
            False,
            1,
        )
    else:
        for place in tl.static_range(4):
            doc = (FIRST_SLOT + tl.arange(0, allowed.shape[0]) * 4 + place) * tiles + tile_number
            reaches = (scores[place] >= threshold) & (allowed & 1 << place != 0)
            at = tl.atomic_add(count + tl.zeros_like(doc), 1, reaches, "relaxed")
            candidate = scores[place].to(tl.int64) << UPPER_HALF | doc
            tl.store(candidates + at, candidate, reaches & (at < capacity))
