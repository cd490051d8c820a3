#pragma once

#include <gtest/gtest.h>

#include <algorithm>

#include "kernels/cpu/dispatch.h"
#include "tests/support/numbers.h"

namespace dllama {

class EachKernelSet : public testing::TestWithParam<const KernelSet*> {
 protected:
  const KernelSet& kernels_ = *GetParam();
};

inline std::string kernel_set_name(const testing::TestParamInfo<const KernelSet*>& info) {
  std::string name = info.param->name;
  std::ranges::replace(name, '-', '_');
  return name;
}

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name
inline void PrintTo(const KernelSet* kernels, std::ostream* out) { *out << kernels->name; }

#define TEST_EACH_KERNEL_SET(suite)                                                   \
  using suite = EachKernelSet; /* NOLINT(bugprone-macro-parentheses): it is a name */ \
  INSTANTIATE_TEST_SUITE_P(Kernels, suite, testing::ValuesIn(usable_kernel_sets()), kernel_set_name)

}  // namespace dllama
