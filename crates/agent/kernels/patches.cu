// What a patched kernel calls at each access to global memory. It marks the bytes in that launch's
// record. `src/check/measure/record.rs` lays the record out, and reads it.
#include <sanitizer_patching.h>

using Word = unsigned long long;
enum Use { READS, WRITES, ATOMICS, USES };
enum Flag { USES_BARRIER = 1, IS_FULL = 2 };
enum State { BLANK, FILLING, READY };
constexpr Word SPARE_BYTES = 1 << 21, CHUNK_BYTES = 1 << 21;

struct Totals {
  Word first_inverted, end, bytes, edges;
};

// Some addresses, with a bit for each granule of them and each use.
struct Span {
  Word start, bytes, shift, marks;
  Totals totals[USES];
};

// The given spans are sorted. A spare one goes to whatever else the kernel touches.
struct Record {
  Word given, spare, flags, state;
  Span spans[1];
};

template <typename T> static __device__ __forceinline__ T latest(const T& word) {
  return *(const volatile T*)&word;
}

// The first thread to get here copies the spans from pinned memory. An upload before the launch
// could hold the kernel up behind another stream's. Each chunk of the pool begins with the way there.
static __device__ __forceinline__ void fill(Record* record) {
  if (latest(record->state) == READY) return;
  if (atomicCAS(&record->state, BLANK, FILLING) == BLANK) {
    Word distance = latest(*(Word*)((Word)record / CHUNK_BYTES * CHUNK_BYTES));
    const Record* plan = (const Record*)((Word)record + distance);
    Word given = plan->given, spare = plan->spare;
    record->given = given, record->spare = spare;
    for (Word at = 0; at < given + spare; at++) *(ulonglong4*)(record->spans + at) = *(const ulonglong4*)(plan->spans + at);
    __threadfence();
    atomicExch(&record->state, READY);
  }
  while (latest(record->state) != READY) __nanosleep(500);
  __threadfence();
}

// Shortens `end` to what the span holds.
static __device__ __forceinline__ Span* find(Record* record, Word start, Word& end) {
  Word low = 0, high = record->given;
  while (low < high) {
    Word middle = (low + high) / 2;
    Span* span = record->spans + middle;
    if (start < span->start) {
      end = min(end, span->start), high = middle;
    } else if (start - span->start >= span->bytes) {
      low = middle + 1;
    } else {
      end = min(end, span->start + span->bytes);
      return span;
    }
  }
  Word page = start / SPARE_BYTES, spare = record->spare;
  end = min(end, (page + 1) * SPARE_BYTES);
  for (Word probe = 0; probe < spare; probe++) {
    Span* span = record->spans + record->given + ((page + probe) & (spare - 1));
    Word owner = latest(span->start);
    if (!owner) owner = atomicCAS(&span->start, 0, page * SPARE_BYTES);
    if (!owner || owner == page * SPARE_BYTES) return span;
  }
  if (spare && !(latest(record->flags) & IS_FULL)) atomicOr(&record->flags, IS_FULL);
  return nullptr;
}

static __device__ __forceinline__ void mark(Record* record, Word start, Word stop, Use use) {
  fill(record);
  for (Word end = stop; start < stop; start = end, end = stop) {
    Span* span = find(record, start, end);
    if (!span) continue;
    Word base = latest(span->start), from = start - base, to = end - base, shift = span->shift;
    Totals& totals = span->totals[use];
    if (~from > totals.first_inverted) atomicMax(&totals.first_inverted, ~from);
    if (to > totals.end) atomicMax(&totals.end, to);
    if ((from | to) & ~totals.edges & ((1ull << shift) - 1)) atomicOr(&totals.edges, from | to);
    // Adding is slow. A sum that is past the span's size only shows a kernel that polls.
    if (totals.bytes <= max(span->bytes, SPARE_BYTES)) atomicAdd(&totals.bytes, to - from);
    Word* marks = (Word*)record + span->marks + use * (((span->bytes - 1) >> shift) / 64 + 1);
    Word first = from >> shift, last = (to - 1) >> shift;
    for (Word word = first / 64; word <= last / 64; word++) {
      Word bits = ~0ull;
      if (word == first / 64) bits &= ~0ull << first % 64;
      if (word == last / 64) bits &= ~0ull >> (63 - last % 64);
      if (bits & ~marks[word]) atomicOr(marks + word, bits);
    }
  }
}

// Neighbouring threads mostly touch neighbouring bytes, so one of them marks the whole run.
static __device__ __forceinline__ SanitizerPatchResult touch(void* record, Word start, Word bytes, Use use) {
  unsigned active = __activemask(), lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  Word end = start + bytes;
  Word its_start = __shfl_up_sync(active, start, 1), its_end = __shfl_up_sync(active, end, 1);
  int its_use = __shfl_up_sync(active, (int)use, 1);
  bool continues = (active << 1 >> lane & 1) && its_use == use && its_start <= start && start <= its_end && its_end <= end;
  Word followers = (Word)__ballot_sync(active, continues) >> lane >> 1;
  Word stop = __shfl_sync(active, end, lane + __ffsll(~followers) - 1);
  if (!continues) mark((Record*)record, start, stop, use);
  return SANITIZER_PATCH_SUCCESS;
}

#define PATCH extern "C" __device__ __noinline__ SanitizerPatchResult

PATCH on_access(void* record, uint64_t, void* address, uint32_t bytes, uint32_t flags, const void* value) {
  bool reads = flags & SANITIZER_MEMORY_DEVICE_FLAG_READ, writes = flags & SANITIZER_MEMORY_DEVICE_FLAG_WRITE;
  if (!record || !(reads || writes) || flags & SANITIZER_MEMORY_DEVICE_FLAG_PREFETCH) return SANITIZER_PATCH_SUCCESS;
  return touch(record, (Word)address, bytes, !writes ? READS : reads || !value ? ATOMICS : WRITES);
}

PATCH on_async_copy(void* record, uint64_t, void* source, uint32_t, uint32_t bytes) {
  return record && source ? touch(record, (Word)source, bytes, READS) : SANITIZER_PATCH_SUCCESS;
}

PATCH on_bulk_load(void* record, uint64_t, uint64_t source, uint32_t, uint32_t, uint32_t blocks, uint32_t) {
  return record ? touch(record, source, 16 * (blocks & 0xffff), READS) : SANITIZER_PATCH_SUCCESS;
}

PATCH on_bulk_store(void* record, uint64_t, uint64_t target, uint32_t, uint32_t blocks) {
  return record ? touch(record, target, 16ull * blocks, WRITES) : SANITIZER_PATCH_SUCCESS;
}

PATCH on_bulk_reduction(void* record, uint64_t, uint64_t target, uint32_t, uint32_t blocks) {
  return record ? touch(record, target, 16ull * blocks, ATOMICS) : SANITIZER_PATCH_SUCCESS;
}

// No patch sees a copy through a tensor map. But a kernel waits for one at such a barrier.
PATCH on_barrier(void* data, uint64_t, void*, uint32_t, uint32_t) {
  Record* record = (Record*)data;
  if (record && !(latest(record->flags) & USES_BARRIER)) atomicOr(&record->flags, USES_BARRIER);
  return SANITIZER_PATCH_SUCCESS;
}
