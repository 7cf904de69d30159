// CUPTI's activity records as tab-separated lines. Times are in ns.
//   KIND   start end lane amount correlation device graph name
//   open   time marker thread name
//   close  time marker
//   launcher name      A kernel that can launch work from the device.
// KIND is kernel, copy, memset, migration, fault, runtime or driver. The lane is a stream, or a call's thread.
// The amount is in bytes, or for a fault their number. With KERNELSWEEP_TRACE_THREADS, a kernel's is its threads.
#pragma once

#include <cupti.h>
#include <cxxabi.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <string>
#include <unordered_map>

class RecordWriter {
 public:
  explicit RecordWriter(FILE* file) : file_(file) {}

  // Later versions of these structs only add fields at the end, so the older ones read every CUDA 12 and 13.
  void write(const CUpti_Activity* record) {
    switch (record->kind) {
      case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: {
        auto* kernel = reinterpret_cast<const CUpti_ActivityKernel9*>(record);
        const uint64_t blocks = uint64_t(kernel->gridX) * kernel->gridY * kernel->gridZ;
        const uint64_t threads = blocks * kernel->blockX * kernel->blockY * kernel->blockZ;
        return write_work("kernel", kernel, counts_threads_ ? threads : 0, demangle(kernel->name));
      }
      case CUPTI_ACTIVITY_KIND_MEMCPY:
        return write_copy(reinterpret_cast<const CUpti_ActivityMemcpy5*>(record));
      case CUPTI_ACTIVITY_KIND_MEMCPY2:
        return write_copy(reinterpret_cast<const CUpti_ActivityMemcpyPtoP4*>(record));
      case CUPTI_ACTIVITY_KIND_MEMSET: {
        auto* fill = reinterpret_cast<const CUpti_ActivityMemset4*>(record);
        return write_work("memset", fill, fill->bytes, "memset");
      }
      case CUPTI_ACTIVITY_KIND_RUNTIME:
        return write_call("runtime", CUPTI_CB_DOMAIN_RUNTIME_API, reinterpret_cast<const CUpti_ActivityAPI*>(record));
      case CUPTI_ACTIVITY_KIND_DRIVER:
        return write_call("driver", CUPTI_CB_DOMAIN_DRIVER_API, reinterpret_cast<const CUpti_ActivityAPI*>(record));
      case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER:
        return write_unified(reinterpret_cast<const CUpti_ActivityUnifiedMemoryCounter2*>(record));
      case CUPTI_ACTIVITY_KIND_MARKER:
        return write_marker(reinterpret_cast<const CUpti_ActivityMarker2*>(record));
      default:
        return;
    }
  }

  void write_launcher(const std::string& symbol) { fprintf(file_, "launcher\t%s\n", demangle(symbol.c_str())); }

 private:
  void write_line(const char* kind, const char* name, uint64_t start, uint64_t end, uint64_t amount, uint32_t lane = 0,
                  uint32_t correlation = 0, uint32_t device = 0, uint32_t graph = 0) {
    fprintf(file_, "%s\t%" PRIu64 "\t%" PRIu64 "\t%u\t%" PRIu64 "\t%u\t%u\t%u\t%s\n", kind, start, end, lane, amount,
            correlation, device, graph, name);
  }

  template <class Record>
  void write_work(const char* kind, const Record* work, uint64_t bytes, const char* name) {
    write_line(kind, name, work->start, work->end, bytes, work->streamId, work->correlationId, work->deviceId,
               work->graphId);
  }

  template <class Record>
  void write_copy(const Record* copy) {
    // In the order of CUpti_ActivityMemcpyKind.
    static constexpr const char* kDirections[] = {"unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA",
                                                  "AtoD",    "DtoA", "DtoD", "HtoH", "PtoP"};
    write_work("copy", copy, copy->bytes, kDirections[copy->copyKind < std::size(kDirections) ? copy->copyKind : 0]);
  }

  void write_call(const char* kind, CUpti_CallbackDomain domain, const CUpti_ActivityAPI* call) {
    const char* name = nullptr;
    cuptiGetCallbackName(domain, call->cbid, &name);
    write_line(kind, name ? name : "unknown", call->start, call->end, 0, call->threadId, call->correlationId);
  }

  void write_unified(const CUpti_ActivityUnifiedMemoryCounter2* unified) {
    const uint64_t start = unified->start, end = unified->end, value = unified->value;
    switch (unified->counterKind) {
      case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD:
        return write_line("migration", "HtoD", start, end, value, 0, 0, unified->dstId);
      case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH:
        return write_line("migration", "DtoH", start, end, value, 0, 0, unified->srcId);
      case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD:
        return write_line("migration", "DtoD", start, end, value, 0, 0, unified->dstId);
      case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT:
        return write_line("fault", "GPU", start, end, value, 0, 0, unified->srcId);
      case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT:
        // Its value is an address and not a count, and it has no end.
        return write_line("fault", "CPU", start, start, 1);
      default:
        return;
    }
  }

  void write_marker(const CUpti_ActivityMarker2* marker) {
    if (marker->flags & CUPTI_ACTIVITY_FLAG_MARKER_START)
      fprintf(file_, "open\t%" PRIu64 "\t%u\t%u\t%s\n", marker->timestamp, marker->id, marker->objectId.pt.threadId,
              on_one_line(marker->name).c_str());
    else if (marker->flags & CUPTI_ACTIVITY_FLAG_MARKER_END)
      fprintf(file_, "close\t%" PRIu64 "\t%u\n", marker->timestamp, marker->id);
  }

  const char* demangle(const char* symbol) {
    auto [entry, is_new] = demangled_.try_emplace(symbol ? symbol : "");
    if (is_new) {
      // Without the prefix, a C kernel named "f" would be read as the type float.
      bool mangled = entry->first.rfind("_Z", 0) == 0;
      char* name = mangled ? abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr) : nullptr;
      entry->second = on_one_line(name ? name : symbol);
      free(name);
    }
    return entry->second.c_str();
  }

  static std::string on_one_line(const char* text) {
    std::string line = text ? text : "";
    for (char& character : line)
      if (character == '\t' || character == '\n' || character == '\r') character = ' ';
    return line;
  }

  FILE* file_;
  const bool counts_threads_ = getenv("KERNELSWEEP_TRACE_THREADS");
  std::unordered_map<std::string, std::string> demangled_;
};
