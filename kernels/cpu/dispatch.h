// Finds out at run time which kernels this CPU can use.
#pragma once

#include <string>
#include <vector>

#include "kernels/cpu/kernel_set.h"

namespace dllama {

/// The sets that this CPU can run, fastest first. The last is the portable one.
std::vector<const KernelSet*> usable_kernel_sets();

/// The CPU's features that bear on that choice, separated by spaces.
std::string cpu_features();

bool cpu_has_aes();

}  // namespace dllama
