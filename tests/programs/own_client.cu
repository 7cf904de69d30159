// A program with its own CUPTI client, which prints a log: own_client early|late|subscribes
#include <cupti.h>

#include <cstdio>
#include <cstdlib>
#include <string>

__global__ void spin(unsigned long long duration) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < duration);
}

static void CUPTIAPI lend(uint8_t** buffer, size_t* size, size_t* records) {
  *buffer = static_cast<uint8_t*>(calloc(*size = 1 << 20, 1));
  *records = 0;
}

static void CUPTIAPI print(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t filled) {
  for (CUpti_Activity* next = nullptr; filled && cuptiActivityGetNextRecord(buffer, filled, &next) == CUPTI_SUCCESS;) {
    if (next->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      auto& kernel = *reinterpret_cast<CUpti_ActivityKernel9*>(next);
      printf("KERNEL %s, %lu, %lu, %lu\n", kernel.name, kernel.start, kernel.end, kernel.end - kernel.start);
    } else if (next->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
      auto& copy = *reinterpret_cast<CUpti_ActivityMemcpy5*>(next);
      printf("MEMCPY HtoD, size %lu, %lu, %lu, %lu\n", copy.bytes, copy.start, copy.end, copy.end - copy.start);
    } else if (next->kind == CUPTI_ACTIVITY_KIND_RUNTIME) {
      auto& call = *reinterpret_cast<CUpti_ActivityAPI*>(next);
      const char* name;
      cuptiGetCallbackName(CUPTI_CB_DOMAIN_RUNTIME_API, call.cbid, &name);
      printf("RUNTIME %s (cbid=%u), %lu,%lu,%lu, process %u, thread %u, correlation %u\n", name, call.cbid, call.start,
             call.end, call.end - call.start, call.processId, call.threadId, call.correlationId);
    }
  }
  free(buffer);
}

static void CUPTIAPI ignore(void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}

int main(int, char** argv) {
  const std::string mode = argv[1];
  if (mode != "early") cudaFree(nullptr);
  CUpti_SubscriberHandle subscriber;
  if (mode == "subscribes" && cuptiSubscribe(&subscriber, ignore, nullptr) != CUPTI_SUCCESS) return 1;
  cuptiActivityRegisterCallbacks(lend, print);
  for (auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_RUNTIME})
    cuptiActivityEnable(kind);

  char host[2048] = {};
  void* device;
  cudaMalloc(&device, sizeof host);
  cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice);
  puts("two launches, 200 us each");
  for (int launch = 0; launch < 2; ++launch) spin<<<1, 1>>>(200000);
  cudaDeviceSynchronize();
  cudaFree(device);
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}
