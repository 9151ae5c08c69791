"""The formats that the host and the kernels share: packed lists, requests and records. This imports no Triton."""

# Document d of a shard is in tile d % tiles, at slot d // tiles. A list's postings in one tile are a sublist, which is
# stored as 16-byte packets of six postings. Each 64-bit half of a packet holds three 14-bit slots, and in its top bytes
# their three quantised impacts. Padding has the quantised impact 0.
#
# A warp adds one chunk of a sublist, up to 32 packets, with six atomic adds: one for each column of the packets. An add
# is repeated if two of its postings share a bank of shared memory, so packing.py spreads each bank over the columns.
LANE_BITS = 5
LANES = 1 << LANE_BITS  # threads in a warp, and banks of shared memory
SLOT_BITS = 14
SLOT_SHIFTS = (28, 0, 14)
QUANTISED_SHIFTS = (40, 48, 56)
PLACES = len(SLOT_SHIFTS)  # postings in half of a packet
COLUMNS = 2 * PLACES

# A quantised impact is at least LEVELS * the posting's `impact_bound` / the list's maximum impact. In each half, the
# first one shares its two low bits with its slot's two high bits, so it is raised by up to 3 to agree with them.
SHARED_BITS = SLOT_SHIFTS[0] + SLOT_BITS - QUANTISED_SHIFTS[0]
MAX_QUANTISED = 255
LEVELS = MAX_QUANTISED + 1 - (1 << SHARED_BITS)

# A request is a batch of queries as one int32 array. The host sends a header for the batch, a header for each query,
# the queries' terms, their weights, for text their clauses, and the documents that their filters list. `plan_queries`
# appends the entries, and writes the values that are marked as planned. A "place" is an index into the request.
HEADER = 11  # the length of a header

# The batch's header:
QUERY_COUNT = 0
TERM_COUNT = 1  # of all queries, which is how far each weight lies after its term, and each clause after its weight
CHUNK_COUNT = 2  # planned

# A query's header:
FIRST_TERM = 0  # the place of its terms
OWN_TERMS = 1  # the number of its terms
FIRST_ENTRY = 2
ENTRY_COUNT = 3  # planned
SEARCH_STEPS = 4  # planned: the steps of a binary search in its longest sparse list
FLOOR = 5  # the float32 bits of a score below which no document need be found
TABLE_START = 6  # where its hash table starts among the batch's
HASH_BITS = 7
FIRST_LISTED = 8  # the place of the documents that its filter lists
LISTED_COUNT = 9
FILTER_NUMBER = 10  # which of the batch's bitmaps is its filter, or -1

# An entry describes a query term that the shard has: the term, its weight, and then the term's part of `Layout.terms`.
ENTRY = 7  # the length of an entry
TERM = 0
WEIGHT = 1  # float32 bits
SUBLIST = 2  # the list's first index into `Layout.offsets`
CHUNKS = 3  # in the list's longest sublist
MAX_IMPACT = 4  # float32 bits
LENGTH = 5  # the list's postings
RANK = 6  # the list's rank by length

# The lengths of the records that records.py describes, which the host allocates.
STATE = 7
GROUP = 12
MAX_GROUP_SIZE = 4
REPORT = 32  # it fills a cache line, so that atomic adds for different queries do not wait on each other
COUNT, START, STOP = 4, 8, 12  # where the kernels' `counts`, `starts` and `stops` begin in a report

# The sizes that kernels' arrays and grids follow from.
FEATURES = 1024  # of a query, for forming groups. Two queries seldom share a shorter list, and gain little if they do
GROUP_BITS = 11  # of a group's number
ROW_LANE_BITS = 3  # 8 threads share a row, and read a cache line of it at a time
RANKED_KEYS = 16  # that one program of `rank_keys` ranks at a time
