#include "cpu/isa.h"

#include <atomic>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "common/errors.h"

namespace irisfast::cpu {
namespace {

std::vector<const KernelTable*> detect_kernel_tables() {
  std::vector<const KernelTable*> tables;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni") &&
      __builtin_cpu_supports("avx512vpopcntdq")) {
    tables = {&kAvx512, &kAvx512Zen};
    if (__builtin_cpu_is("amd")) std::swap(tables[0], tables[1]);
  }
  if (__builtin_cpu_supports("avx2")) tables.push_back(&kAvx2);
#elif defined(__aarch64__)
  tables.push_back(&kNeon);
#endif
  tables.push_back(&kPortable);
  return tables;
}

const std::vector<const KernelTable*>& get_supported_tables() {
  static const std::vector<const KernelTable*> tables = detect_kernel_tables();
  return tables;
}

std::atomic<const KernelTable*> selected_table{nullptr};

}  // namespace

void select_isa(const char* name) {
  std::string names;
  for (const KernelTable* table : get_supported_tables()) {
    if (std::string(name) == table->name) {
      selected_table = table;
      return;
    }
    names += (names.empty() ? "" : ", ") + std::string(table->name);
  }
  throw InputError("IRISFAST_ISA is '" + std::string(name) + "', but this CPU supports only " + names);
}

const KernelTable& get_kernels() {
  if (selected_table == nullptr) {
    const char* requested_name = std::getenv("IRISFAST_ISA");
    select_isa(requested_name != nullptr && *requested_name != 0 ? requested_name
                                                                 : get_supported_tables().front()->name);
  }
  return *selected_table;
}

const char* get_supported_isa(int index) {
  return static_cast<std::size_t>(index) < get_supported_tables().size() ? get_supported_tables()[index]->name
                                                                         : nullptr;
}

}  // namespace irisfast::cpu
