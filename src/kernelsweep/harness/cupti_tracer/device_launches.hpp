// Finds the kernels of a cubin that can launch work from the device, of which CUPTI makes no record.
#pragma once

#include <elf.h>

#include <cstdint>
#include <cstring>
#include <map>
#include <set>
#include <string_view>
#include <vector>

class Cubin {
 public:
  Cubin(const char* bytes, size_t size) : bytes_(bytes, size) {
    const auto header = read<Elf64_Ehdr>(bytes_, 0);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG)) return;
    const std::string_view table = part(bytes_, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    const std::string_view section_names = content(read<Elf64_Shdr>(table, header.e_shstrndx));
    for (size_t index = 0; index < header.e_shnum; ++index) {
      const auto section = read<Elf64_Shdr>(table, index);
      if (text_at(section_names, section.sh_name) == ".nv.callgraph") call_graph_ = content(section);
      if (section.sh_type != SHT_SYMTAB) continue;
      symbols_ = content(section);
      names_ = content(read<Elf64_Shdr>(table, section.sh_link));
    }
  }

  // Their mangled names. Without a call graph, any kernel beside a device-side launch may be one.
  std::vector<std::string_view> launching_kernels() const {
    std::vector<int64_t> waiting;
    for (size_t index = 0; index < symbol_count(); ++index)
      if (is_a_launch(name_of(index))) waiting.push_back(index);
    if (waiting.empty()) return {};

    const std::multimap<int64_t, int64_t> callers = callers_by_callee();
    std::set<int64_t> reached;
    while (!waiting.empty()) {
      const int64_t callee = waiting.back();
      waiting.pop_back();
      if (!reached.insert(callee).second) continue;
      for (auto [edge, end] = callers.equal_range(callee); edge != end; ++edge) waiting.push_back(edge->second);
    }
    std::vector<std::string_view> kernels;
    for (size_t index = 0; index < symbol_count(); ++index)
      if (read<Elf64_Sym>(symbols_, index).st_other & kIsAKernel && (call_graph_.empty() || reached.count(index)))
        kernels.push_back(name_of(index));
    return kernels;
  }

 private:
  static constexpr unsigned char kIsAKernel = 0x10;
  // The call graph is a list of pairs of integers. A pair with one of these starts a part of it.
  enum Part { kDirectCalls = -1, kPointersAndPrototypes = -2, kIndirectCalls = -3 };

  struct Edge {
    int32_t symbol, other;
  };

  // Dynamic parallelism in both of its versions, and a graph's launch.
  static bool is_a_launch(std::string_view name) {
    for (std::string_view start : {"__cudaCDP2LaunchDevice", "cudaLaunchDevice"})
      if (name.substr(0, start.size()) == start) return true;
    return name == "cudaGraphLaunch";
  }

  // A call through a pointer may reach any function of its prototype, which gets a negative number here.
  std::multimap<int64_t, int64_t> callers_by_callee() const {
    std::multimap<int64_t, int64_t> callers;
    int32_t current = 0;
    for (size_t index = 0; index < call_graph_.size() / sizeof(Edge); ++index) {
      const auto [symbol, other] = read<Edge>(call_graph_, index);
      if (other < 0) current = other;
      else if (current == kDirectCalls) callers.emplace(other, symbol);
      else if (current == kPointersAndPrototypes) callers.emplace(symbol, -1 - int64_t{other});
      else if (current == kIndirectCalls) callers.emplace(-1 - int64_t{other}, symbol);
    }
    return callers;
  }

  size_t symbol_count() const { return symbols_.size() / sizeof(Elf64_Sym); }
  std::string_view name_of(size_t symbol) const { return text_at(names_, read<Elf64_Sym>(symbols_, symbol).st_name); }
  std::string_view content(const Elf64_Shdr& section) const { return part(bytes_, section.sh_offset, section.sh_size); }

  // These three give nothing, or zeros, for a place outside the bytes.
  static std::string_view part(std::string_view bytes, size_t offset, size_t size) {
    return offset <= bytes.size() ? bytes.substr(offset, size) : std::string_view();
  }

  static std::string_view text_at(std::string_view table, size_t offset) {
    const std::string_view rest = part(table, offset, table.size());
    return rest.substr(0, rest.find('\0'));
  }

  template <class T>
  static T read(std::string_view array, size_t index) {
    T value{};
    if (index < array.size() / sizeof(T)) memcpy(&value, array.data() + index * sizeof(T), sizeof(T));
    return value;
  }

  std::string_view bytes_, symbols_, names_, call_graph_;
};
