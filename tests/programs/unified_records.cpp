// Prints the tracer's lines for unified-memory records that are built from CUPTI's headers.
#include "records.hpp"

int main() {
  RecordWriter writer(stdout);
  auto write = [&](CUpti_ActivityUnifiedMemoryCounterKind kind, uint64_t value, uint64_t start, uint64_t end) {
    CUpti_ActivityUnifiedMemoryCounter3 record = {};
    record.kind = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER;
    record.counterKind = kind;
    record.value = value;
    record.start = start;
    record.end = end;
    writer.write(reinterpret_cast<CUpti_Activity*>(&record));
  };
  write(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT, 3, 1100, 1400);
  write(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD, 65536, 1200, 1400);
  write(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT, 0x7f1234567890, 1800, 0);
  write(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH, 4096, 1900, 2200);
  write(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_THRASHING, 4096, 1950, 0);
  write(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH, 8192, 5000, 5100);
}
