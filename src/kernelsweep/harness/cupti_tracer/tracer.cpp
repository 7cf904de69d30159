// A CUPTI client that CUDA loads into any program through CUDA_INJECTION64_PATH.
//
// Each process writes one file into KERNELSWEEP_TRACE_FOLDER. It has the lines of records.hpp, and these:
//   version   number            The API version of the CUPTI that the process has loaded.
//   unavailable message         CUPTI did not start, and nothing is traced.
//   profiler  time start|stop
//   unified                     Migrations and faults are recorded. KERNELSWEEP_TRACE_FULL asks for them.
//   dropped   count
//   client                      The program imports what a CUPTI client needs.
//   displaced                   Another client has taken our place.
//   error     message
//   end       time              Written last, so that a trace without it is known to be cut off.

#include <link.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <string_view>
#include <vector>

#include "device_launches.hpp"
#include "records.hpp"

extern "C" CUptiResult cuptiNvtxInitialize2(void* get_export_table);

namespace {

constexpr size_t kBufferBytes = 4 << 20;
// KERNEL would serialise the launches. DRIVER is for programs that bypass the runtime, such as Triton.
constexpr CUpti_ActivityKind kRecordKinds[] = {
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET,            CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_ACTIVITY_KIND_DRIVER,
    CUPTI_ACTIVITY_KIND_MARKER};

struct Trace {
  explicit Trace(FILE* opened) : file(opened), records(opened) {}

  FILE* file;
  RecordWriter records;
  pid_t owner = getpid();
  std::mutex mutex;
  std::atomic<long> buffers_lent{0}, buffers_returned{0};
  std::atomic<bool> has_context{false};
};

// Never destroyed: CUPTI's thread may deliver a buffer while static destructors run.
Trace* trace = nullptr;
// A CUPTI that did not start crashes when it is used.
std::atomic<bool> has_failed{false};

// At once: a forked child would write whatever is still buffered a second time.
void write_now(const std::string& line) {
  fprintf(trace->file, "%s\n", line.c_str());
  fflush(trace->file);
}

void report(CUptiResult result, const char* step, const char* kind = "error") {
  if (result == CUPTI_SUCCESS) return;
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED || result == CUPTI_ERROR_NOT_COMPATIBLE)
    return write_now("displaced");
  const char* message = "unknown error";
  cuptiGetResultString(result, &message);
  write_now(std::string(kind) + "\t" + step + ": " + message);
}

// For the steps that start CUPTI.
bool succeeds(CUptiResult result, const char* step) {
  report(result, step, "unavailable");
  return result == CUPTI_SUCCESS;
}

void report_drops(CUcontext context, uint32_t stream) {
  size_t dropped = 0;
  cuptiActivityGetNumDroppedRecords(context, stream, &dropped);
  if (dropped) write_now("dropped\t" + std::to_string(dropped));
}

std::string now() {
  uint64_t time = 0;
  cuptiGetTimestamp(&time);
  return std::to_string(time);
}

void CUPTIAPI provide_buffer(uint8_t** buffer, size_t* size, size_t* max_records) {
  *buffer = static_cast<uint8_t*>(calloc(kBufferBytes, 1));
  *size = *buffer ? kBufferBytes : 0;
  *max_records = 0;
  if (*buffer) ++trace->buffers_lent;
}

void CUPTIAPI consume_buffer(CUcontext context, uint32_t stream, uint8_t* buffer, size_t, size_t filled) {
  std::lock_guard<std::mutex> lock(trace->mutex);
  CUpti_Activity* record = nullptr;
  CUptiResult result = CUPTI_ERROR_MAX_LIMIT_REACHED;
  while (filled && (result = cuptiActivityGetNextRecord(buffer, filled, &record)) == CUPTI_SUCCESS)
    trace->records.write(record);
  if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) report(result, "reading records");
  report_drops(context, stream);
  fflush(trace->file);
  if (buffer) ++trace->buffers_returned;
  free(buffer);
}

// CUPTI refuses this until there is a context. Some systems refuse it always, which spoils no other record.
void watch_unified_memory() {
  std::vector<CUpti_ActivityUnifiedMemoryCounterConfig> counters;
  for (auto kind : {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD,
                    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH,
                    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD,
                    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT,
                    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT})
    counters.push_back({CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES, kind, 0, 1});
  if (cuptiActivityConfigureUnifiedMemoryCounter(counters.data(), counters.size()) == CUPTI_SUCCESS &&
      cuptiActivityEnable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER) == CUPTI_SUCCESS)
    write_now("unified");
}

void note_device_launches(const CUpti_ResourceData* resource) {
  const auto* module = static_cast<const CUpti_ModuleResourceData*>(resource->resourceDescriptor);
  for (std::string_view kernel : Cubin(module->pCubin, module->cubinSize).launching_kernels()) {
    std::lock_guard<std::mutex> lock(trace->mutex);
    trace->records.write_launcher(std::string(kernel));
    fflush(trace->file);
  }
}

void CUPTIAPI on_event(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
    note_device_launches(static_cast<const CUpti_ResourceData*>(data));
  } else if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
    if (!trace->has_context.exchange(true) && getenv("KERNELSWEEP_TRACE_FULL")) watch_unified_memory();
  } else if (static_cast<const CUpti_CallbackData*>(data)->callbackSite == CUPTI_API_ENTER) {
    write_now("profiler\t" + now() + (id == CUPTI_DRIVER_TRACE_CBID_cuProfilerStart ? "\tstart" : "\tstop"));
  }
}

void finish() {
  if (getpid() != trace->owner) return;
  report(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED), "flushing");
  std::lock_guard<std::mutex> lock(trace->mutex);
  report_drops(nullptr, 0);
  // A client that registers after us takes the buffers over, and CUPTI tells nobody.
  if (trace->buffers_returned != trace->buffers_lent || (trace->has_context && !trace->buffers_lent))
    write_now("displaced");
  if (!ferror(trace->file)) write_now("end\t" + now());
}

// Nothing in CUPTI tells of a client that registered before us. Libraries do not count: PyTorch has an idle one.
bool program_imports_a_client() {
  const char* names = nullptr;
  size_t size = 0;
  for (const auto* entry = _r_debug.r_map->l_ld; entry && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) names = reinterpret_cast<const char*>(entry->d_un.d_ptr);
    if (entry->d_tag == DT_STRSZ) size = entry->d_un.d_val;
  }
  const std::string_view imports(names, size);
  return imports.find("cuptiActivityRegisterCallbacks") != imports.npos ||
         imports.find("cuptiSubscribe") != imports.npos;
}

void leave_out_queries() {
#if CUPTI_API_VERSION >= 130000
  // The runtime looks a name up before each launch, which would be a third of all records.
  report(cuptiActivityEnableDriverApi(CUPTI_DRIVER_TRACE_CBID_cuKernelGetName, 0), "leaving out name lookups");
  if (getenv("KERNELSWEEP_TRACE_FULL")) return;
  // Only a full trace shows API calls. These launch nothing, and are nine in ten of PyTorch's records.
  for (auto id : {CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020, CUPTI_RUNTIME_TRACE_CBID_cudaGetLastError_v3020})
    report(cuptiActivityEnableRuntimeApi(id, 0), "leaving out queries");
  for (auto id : {CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxGetState, CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent,
                  CUPTI_DRIVER_TRACE_CBID_cuPointerGetAttribute})
    report(cuptiActivityEnableDriverApi(id, 0), "leaving out queries");
#endif
}

bool start_cupti() {
  CUpti_SubscriberHandle subscriber = nullptr;
  if (!succeeds(cuptiSubscribe(&subscriber, on_event, nullptr), "subscribing")) return false;
  if (uint32_t version = 0; cuptiGetVersion(&version) == CUPTI_SUCCESS)
    write_now("version\t" + std::to_string(version));
  for (auto id : {CUPTI_DRIVER_TRACE_CBID_cuProfilerStart, CUPTI_DRIVER_TRACE_CBID_cuProfilerStop})
    if (!succeeds(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id), "watching the profiler API"))
      return false;
  for (auto id : {CUPTI_CBID_RESOURCE_CONTEXT_CREATED, CUPTI_CBID_RESOURCE_MODULE_LOADED})
    if (!succeeds(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id), "watching contexts and modules"))
      return false;
  if (!succeeds(cuptiActivityRegisterCallbacks(provide_buffer, consume_buffer), "registering buffers")) return false;
  for (auto kind : kRecordKinds)
    if (!succeeds(cuptiActivityEnable(kind), "enabling records")) return false;
  leave_out_queries();
  return true;
}

void start() {
  // Not call_once: starting CUPTI may initialise CUDA, which calls back in on this thread.
  static std::atomic_flag started = ATOMIC_FLAG_INIT;
  const char* folder = getenv("KERNELSWEEP_TRACE_FOLDER");
  if (trace && getpid() != trace->owner)
    return write_now("error\ta forked child uses CUDA after its parent used NVTX. Start the child with exec or spawn");
  if (!folder) has_failed = true;
  if (!folder || started.test_and_set()) return;
  std::string path = std::string(folder) + "/trace-XXXXXX";
  FILE* file = fdopen(mkstemp(path.data()), "w");
  if (!file) {
    has_failed = true;
    return perror("kernelsweep tracer");
  }
  trace = new Trace(file);

  if (program_imports_a_client()) write_now("client");
  has_failed = !start_cupti();
  if (!has_failed) atexit(finish);
}

}  // namespace

extern "C" int InitializeInjection() {
  start();
  return 1;
}

// A program may open its first range before it first calls CUDA.
extern "C" int InitializeInjectionNvtx2(void* get_export_table) {
  start();
  // At 0, NVTX makes its functions do nothing.
  return !has_failed && cuptiNvtxInitialize2(get_export_table) == CUPTI_SUCCESS;
}

// The harnesses call this around the calls whose latency they measure.
extern "C" void kernelsweep_pause_tracer(int is_paused) {
  if (!trace || has_failed) return;
  for (auto kind : kRecordKinds)
    report(is_paused ? cuptiActivityDisable(kind) : cuptiActivityEnable(kind), is_paused ? "pausing" : "resuming");
  if (!is_paused) leave_out_queries();
}

// For a process that ends with _exit.
extern "C" void kernelsweep_finish_trace() {
  if (trace && !has_failed) finish();
}
