"""What Triton cannot say: a tile of accumulators in shared memory, and moves between the lanes of a warp.

Each primitive has two forms. Where PTX is an NVIDIA compute capability, such as 90, it is inline assembly. Where PTX
is 0 it is plain Triton over a tile in global memory, for other GPUs and for Triton's interpreter. Every tensor has one
element for each thread.
"""

import triton
import triton.language as tl

from . import packing

SLOT_MASK = tl.constexpr((1 << packing.SLOT_BITS) - 1)
SLOT_SHIFTS = tl.constexpr(packing.SLOT_SHIFTS)


@triton.jit
def open_tile(scratch: tl.tensor, TILE: tl.constexpr, THREADS: tl.constexpr, PTX: tl.constexpr) -> tl.tensor:
    """This program's accumulators, all zero once it has passed a barrier."""
    if PTX:
        tile = tl.inline_asm_elementwise(
            "{ .shared .align 16 .b32 tile[8192]; mov.u32 $0, tile; }", "=r", [], tl.int32, False, 1
        )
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
        mine = tl.where(tl.arange(0, values.shape[0]) % 32 == lane, values, 0)
        value = tl.inline_asm_elementwise("redux.sync.or.b32 $0, $1, -1;", "=r,r", [mine], tl.int32, False, 1)
    elif PTX:
        value = tl.inline_asm_elementwise(
            "shfl.sync.idx.b32 $0, $1, $2, 31, -1;", "=r,r,r", [values, lane], tl.int32, False, 1
        )
    else:
        value = tl.gather(values, tl.arange(0, values.shape[0]) // 32 * 32 + lane, 0)
    return value


@triton.jit
def warp_share(total: tl.tensor, per_warp: tl.tensor, PTX: tl.constexpr) -> tl.tensor:
    """A loop bound for this warp, if each in turn takes `per_warp` of the total. Plain Triton has one for all."""
    if PTX:
        thread = tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], tl.int32, True, 1)
        per_warp = tl.minimum(per_warp, total - (thread >> 5) * per_warp)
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
    return (half >> SLOT_SHIFTS[PLACE]).to(tl.int32) & SLOT_MASK, (half >> 8 * PLACE).to(tl.int32) & 0xFF


@triton.jit
def add_vector(
    tile: tl.tensor, low: tl.tensor, high: tl.tensor, weight: tl.tensor, mask: tl.tensor, PTX: tl.constexpr
) -> None:
    """Add six postings, times a 16-bit weight."""
    if PTX:
        # `unpack` again, as byte addresses. dp2a picks a byte out and multiplies it in one instruction.
        tl.inline_asm_elementwise(
            """{
            .reg .pred off; .reg .b32 a, b, upper, at, value;
            mov.u32 $0, 0; setp.eq.s32 off, $5, 0; @off bra DONE;
            shl.b32 upper, $4, 16;
            mov.b64 {a, b}, $2;
            shf.r.wrap.b32 at, a, b, 22; and.b32 at, at, 0x7FFC; add.u32 at, at, $1;
            dp2a.lo.u32.u32 value, $4, a, 0; red.shared.add.u32 [at], value;
            shr.u32 at, b, 3; and.b32 at, at, 0x7FFC; add.u32 at, at, $1;
            dp2a.lo.u32.u32 value, upper, a, 0; red.shared.add.u32 [at], value;
            shr.u32 at, b, 19; mad.lo.u32 at, at, 4, $1;
            dp2a.hi.u32.u32 value, $4, a, 0; red.shared.add.u32 [at], value;
            mov.b64 {a, b}, $3;
            shf.r.wrap.b32 at, a, b, 22; and.b32 at, at, 0x7FFC; add.u32 at, at, $1;
            dp2a.lo.u32.u32 value, $4, a, 0; red.shared.add.u32 [at], value;
            shr.u32 at, b, 3; and.b32 at, at, 0x7FFC; add.u32 at, at, $1;
            dp2a.lo.u32.u32 value, upper, a, 0; red.shared.add.u32 [at], value;
            shr.u32 at, b, 19; mad.lo.u32 at, at, 4, $1;
            dp2a.hi.u32.u32 value, $4, a, 0; red.shared.add.u32 [at], value;
            DONE: }""",
            "=r,r,l,l,r,r",
            [tile, low, high, weight, mask.to(tl.int32)],
            tl.int32,
            False,
            1,
        )
    else:
        for column in tl.static_range(6):
            slot, posting_weight = unpack(low if column < 3 else high, column % 3)
            tl.atomic_add(tile + slot, posting_weight * weight, mask, "relaxed", "cta")


@triton.jit
def take_four(tile: tl.tensor, FIRST_SLOT: tl.constexpr, THREADS: tl.constexpr, PTX: tl.constexpr) -> tl.tuple:
    """Each thread in turn reads four accumulators, and leaves them zero."""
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
    """Count each allowed score that reaches the threshold, and append score << 32 | document while there is room."""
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
            candidate = scores[place].to(tl.int64) << 32 | doc
            tl.store(candidates + at, candidate, reaches & (at < capacity))
