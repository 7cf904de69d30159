// A CUPTI client that CUDA loads into any program through CUDA_INJECTION64_PATH.
//
// Each process writes one file of tab-separated lines into KERNELSWEEP_TRACE_FOLDER. Times are in ns.
//   kernel|copy|memset  start end stream bytes correlation name
//   api                 start thread correlation
//   open                time marker thread name
//   close               time marker
//   profiler            time start|stop
//   dropped             count
//   error               message
//   end                 time            Written last, so that a trace without it is known to be cut off.

#include <cupti.h>
#include <cxxabi.h>
#include <unistd.h>

#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>
#include <unordered_map>

extern "C" CUptiResult cuptiNvtxInitialize2(void* get_export_table);

namespace {

constexpr size_t kBufferBytes = 4 << 20;

struct Trace {
  FILE* file = nullptr;
  pid_t owner = getpid();
  std::mutex mutex;
  std::unordered_map<std::string, std::string> demangled;
};

// Never destroyed: CUPTI's thread may deliver a buffer while static destructors run.
Trace* trace = nullptr;

std::string on_one_line(const char* text) {
  std::string line = text ? text : "";
  for (char& character : line)
    if (character == '\t' || character == '\n' || character == '\r') character = ' ';
  return line;
}

const char* demangle(const char* symbol) {
  auto [entry, is_new] = trace->demangled.try_emplace(symbol ? symbol : "");
  if (is_new) {
    // Without the prefix, a C kernel named "f" would be read as the type float.
    bool mangled = entry->first.rfind("_Z", 0) == 0;
    char* name = mangled ? abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr) : nullptr;
    entry->second = on_one_line(name ? name : symbol);
    free(name);
  }
  return entry->second.c_str();
}

const char* copy_direction(uint8_t kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD: return "HtoD";
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH: return "DtoH";
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOD: return "DtoD";
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOH: return "HtoH";
    case CUPTI_ACTIVITY_MEMCPY_KIND_PTOP: return "PtoP";
    default: return "array";
  }
}

template <class Record>
void write_work(const char* kind, const Record* work, uint64_t bytes, const char* name) {
  fprintf(trace->file, "%s\t%" PRIu64 "\t%" PRIu64 "\t%u\t%" PRIu64 "\t%u\t%s\n", kind, work->start, work->end,
          work->streamId, bytes, work->correlationId, name);
}

void write_marker(const CUpti_ActivityMarker2* marker) {
  if (marker->flags & CUPTI_ACTIVITY_FLAG_MARKER_START)
    fprintf(trace->file, "open\t%" PRIu64 "\t%u\t%u\t%s\n", marker->timestamp, marker->id,
            marker->objectId.pt.threadId, on_one_line(marker->name).c_str());
  else if (marker->flags & CUPTI_ACTIVITY_FLAG_MARKER_END)
    fprintf(trace->file, "close\t%" PRIu64 "\t%u\n", marker->timestamp, marker->id);
}

// Later versions of these structs only add fields at the end, so the older ones read every CUDA 12 and 13.
void write_record(const CUpti_Activity* record) {
  switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: {
      auto* kernel = reinterpret_cast<const CUpti_ActivityKernel9*>(record);
      return write_work("kernel", kernel, 0, demangle(kernel->name));
    }
    case CUPTI_ACTIVITY_KIND_MEMCPY: {
      auto* copy = reinterpret_cast<const CUpti_ActivityMemcpy5*>(record);
      return write_work("copy", copy, copy->bytes, copy_direction(copy->copyKind));
    }
    case CUPTI_ACTIVITY_KIND_MEMSET: {
      auto* fill = reinterpret_cast<const CUpti_ActivityMemset4*>(record);
      return write_work("memset", fill, fill->bytes, "memset");
    }
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER: {
      auto* call = reinterpret_cast<const CUpti_ActivityAPI*>(record);
      fprintf(trace->file, "api\t%" PRIu64 "\t%u\t%u\n", call->start, call->threadId, call->correlationId);
      return;
    }
    case CUPTI_ACTIVITY_KIND_MARKER:
      return write_marker(reinterpret_cast<const CUpti_ActivityMarker2*>(record));
    default:
      return;
  }
}

void report(CUptiResult result, const char* step) {
  if (result == CUPTI_SUCCESS) return;
  const char* message = "unknown error";
  cuptiGetResultString(result, &message);
  fprintf(trace->file, "error\t%s: %s\n", step, message);
}

void report_drops(CUcontext context, uint32_t stream) {
  size_t dropped = 0;
  cuptiActivityGetNumDroppedRecords(context, stream, &dropped);
  if (dropped) fprintf(trace->file, "dropped\t%zu\n", dropped);
}

uint64_t now() {
  uint64_t time = 0;
  cuptiGetTimestamp(&time);
  return time;
}

void CUPTIAPI provide_buffer(uint8_t** buffer, size_t* size, size_t* max_records) {
  *buffer = static_cast<uint8_t*>(calloc(kBufferBytes, 1));
  *size = *buffer ? kBufferBytes : 0;
  *max_records = 0;
}

void CUPTIAPI consume_buffer(CUcontext context, uint32_t stream, uint8_t* buffer, size_t, size_t filled) {
  std::lock_guard<std::mutex> lock(trace->mutex);
  CUpti_Activity* record = nullptr;
  CUptiResult result = CUPTI_ERROR_MAX_LIMIT_REACHED;
  while (filled && (result = cuptiActivityGetNextRecord(buffer, filled, &record)) == CUPTI_SUCCESS)
    write_record(record);
  if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) report(result, "reading records");
  report_drops(context, stream);
  // A forked child would write whatever is still buffered a second time.
  fflush(trace->file);
  free(buffer);
}

void CUPTIAPI on_profiler_switch(void*, CUpti_CallbackDomain, CUpti_CallbackId id, const void* data) {
  if (static_cast<const CUpti_CallbackData*>(data)->callbackSite != CUPTI_API_ENTER) return;
  bool starts = id == CUPTI_DRIVER_TRACE_CBID_cuProfilerStart;
  fprintf(trace->file, "profiler\t%" PRIu64 "\t%s\n", now(), starts ? "start" : "stop");
  fflush(trace->file);
}

void finish() {
  if (getpid() != trace->owner) return;
  report(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED), "flushing");
  std::lock_guard<std::mutex> lock(trace->mutex);
  report_drops(nullptr, 0);
  if (!ferror(trace->file)) fprintf(trace->file, "end\t%" PRIu64 "\n", now());
  fflush(trace->file);
}

void start() {
  // Not call_once: starting CUPTI may initialise CUDA, which calls back in on this thread.
  static std::atomic_flag started = ATOMIC_FLAG_INIT;
  const char* folder = getenv("KERNELSWEEP_TRACE_FOLDER");
  if (!folder || started.test_and_set()) return;
  std::string path = std::string(folder) + "/trace-XXXXXX";
  FILE* file = fdopen(mkstemp(path.data()), "w");
  if (!file) return perror("kernelsweep tracer");
  trace = new Trace;
  trace->file = file;

  CUpti_SubscriberHandle subscriber = nullptr;
  report(cuptiSubscribe(&subscriber, on_profiler_switch, nullptr), "subscribing");
  for (auto id : {CUPTI_DRIVER_TRACE_CBID_cuProfilerStart, CUPTI_DRIVER_TRACE_CBID_cuProfilerStop})
    report(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id), "watching the profiler API");
  report(cuptiActivityRegisterCallbacks(provide_buffer, consume_buffer), "registering buffers");
  // KERNEL would serialise the launches. DRIVER is for programs that bypass the runtime, such as Triton.
  for (auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET,
                    CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_ACTIVITY_KIND_MARKER})
    report(cuptiActivityEnable(kind), "enabling records");
  fflush(file);
  atexit(finish);
}

}  // namespace

extern "C" int InitializeInjection() {
  start();
  return 1;
}

// A program may open its first range before it first calls CUDA.
extern "C" int InitializeInjectionNvtx2(void* get_export_table) {
  start();
  return cuptiNvtxInitialize2(get_export_table) == CUPTI_SUCCESS;
}
