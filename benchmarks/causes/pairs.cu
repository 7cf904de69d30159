// pairs slow|fast CELLS    runs one arm of the pair that each cell names. The check is that both arms agree.
#include <nvtx3/nvToolsExt.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <kernelsweep/protocol.hpp>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "kernels.cuh"

constexpr int kSide = 4096, kCount = kSide * kSide, kSmall = kCount / 8, kBlocks = kCount / 256, kCalls = 8;
constexpr size_t kBytes = kCount * sizeof(float);

// One call of a pair, by whether it is the slow arm.
using Call = std::function<void(bool)>;

float *in, *out, *on_host;
__half* halves;

// Multiples of 1/64, which both types hold exactly.
__global__ void fill(float* in, __half* halves) {
  halves[thread_number()] = in[thread_number()] = (thread_number() * 2654435761u >> 26) / 64.f;
}

void identical(bool) { twice<<<kBlocks, 256>>>(in, out, kCount); }

const std::map<std::string, Call> kPairs = {
    {"wide_type",
     [](bool slow) {
       slow ? sum_eight<<<kSmall / 256, 256>>>(in, out, kSmall) : sum_eight<<<kSmall / 256, 256>>>(halves, out, kSmall);
     }},
    {"past_l1", [](bool slow) { (slow ? table_sum<true> : table_sum<false>)<<<kSmall / 256, 256>>>(in, out); }},
    {"by_columns", [](bool slow) { (slow ? scale_matrix<true> : scale_matrix<false>)<<<kBlocks, 256>>>(in, out, kSide); }},
    {"no_padding",
     [](bool slow) {
       (slow ? transpose<true> : transpose<false>)<<<dim3(kSide / 32, kSide / 32), dim3(32, 8)>>>(in, out, kSide);
     }},
    {"idle_shared_memory", [](bool slow) { twice<<<kBlocks / 16, 128, slow ? 48 << 10 : 0>>>(in, out, kCount); }},
    {"tiny_blocks", [](bool slow) { twice<<<kBlocks / 8, slow ? 32 : 256>>>(in, out, kCount); }},
    {"register_limit", [](bool slow) { (slow ? rotate_state<48> : rotate_state<96>)<<<4096, 256>>>(in, out, 50); }},
    {"no_wmma", [](bool slow) { (slow ? multiply<true> : multiply<false>)<<<512, 256>>>(halves, halves, out, 1024); }},
    {"mixed_warps", [](bool slow) { (slow ? uneven_work<true> : uneven_work<false>)<<<8192, 256>>>(in, out, 2000); }},
    {"atomic_each", [](bool slow) { (slow ? group_sums<true> : group_sums<false>)<<<kSmall / 256, 256>>>(in, out); }},
    {"few_blocks", [](bool slow) { twice<<<slow ? 32 : 4096, 256>>>(in, out, kCount); }},
    {"in_pieces",
     [](bool slow) {
       const int size = kSmall / (slow ? 32 : 1);
       for (int at = 0; at < kSmall; at += size) twice<<<size / 256, 256>>>(in + at, out + at, size);
     }},
    {"round_trip",
     [](bool slow) {
       twice<<<kSmall / 256, 256>>>(in, out, kSmall);
       if (slow) cudaMemcpy(on_host, out, kBytes / 8, cudaMemcpyDeviceToHost);
       if (slow) cudaMemcpy(out, on_host, kBytes / 8, cudaMemcpyHostToDevice);
       twice<<<kSmall / 256, 256>>>(out, out, kSmall);
     }},
    {"host_pause",
     [](bool slow) {
       if (slow) std::this_thread::sleep_for(std::chrono::microseconds(500));
       identical(slow);
     }},
    {"double_literal", [](bool slow) { (slow ? decay<double> : decay<float>)<<<8192, 256>>>(in, out, 200); }},
    {"modulo", [](bool slow) { (slow ? wrap_around<true> : wrap_around<false>)<<<8192, 256>>>(in, out, 1024, 200); }},
    {"identical", identical},
    {"identical_short", [](bool) { twice<<<64, 256>>>(in, out, 64 * 256); }},
};

std::vector<float> result_of(const Call& call, bool slow) {
  cudaMemset(out, 0, kBytes);
  call(slow);
  std::vector<float> result(kCount);
  cudaMemcpy(result.data(), out, kBytes, cudaMemcpyDeviceToHost);
  return result;
}

bool arms_agree(const Call& call) {
  const auto slow = result_of(call, true), fast = result_of(call, false);
  double total = 0;
  for (int at = 0; at < kCount; at++) {
    if (!(std::abs(slow[at] - fast[at]) <= 1e-3 * std::abs(fast[at]))) return false;
    total += fast[at];
  }
  return total > 0;
}

kernelsweep::Report measure(const kernelsweep::Request& cell, const Call& call, bool slow) {
  kernelsweep::Report report{"ok"};
  report.calls = cell.stage == "profile" ? 1 : kCalls;
  call(slow);
  for (int number = 0; number < report.calls; number++) {
    cudaDeviceSynchronize();
    const auto start = std::chrono::steady_clock::now();
    nvtxRangePushA(cell.id.c_str());
    call(slow);
    cudaDeviceSynchronize();
    nvtxRangePop();
    if (cell.params.at("pair") == "host_pause")
      report.latency_ns.push_back(std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count());
  }
  return report;
}

int main(int, char** argv) {
  std::vector<float> staging(kSmall);
  on_host = staging.data();
  cudaMalloc(&in, kBytes), cudaMalloc(&out, kBytes), cudaMalloc(&halves, kBytes / 2);
  fill<<<kBlocks, 256>>>(in, halves);
  for (const auto& cell : kernelsweep::read_requests(argv[2])) {
    const Call& call = kPairs.at(cell.params.at("pair"));
    const auto report = cell.stage == "check" ? kernelsweep::Report{arms_agree(call) ? "ok" : "wrong"}
                                              : measure(cell, call, argv[1] == std::string("slow"));
    if (cudaError_t error = cudaGetLastError()) return puts(cudaGetErrorString(error)), 1;
    kernelsweep::print_report(cell.id, report);
  }
}
