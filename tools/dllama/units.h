// Quantities as people type them. All of these throw UsageError.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "root/cluster/survey.h"

namespace dllama {

/// The non-empty parts between commas, semicolons and white space, a saved or pasted list's invisible marks too.
std::vector<std::string> split_list(std::string_view text);

/// Such as 512MB or 1.5G, in powers of 1,024.
uint64_t parse_bytes(std::string_view text);

/// A key's fingerprint, in either case.
std::string parse_key(std::string_view text);

/// A delay and a rate, such as 100us,1gbit.
LinkSpeed parse_link(std::string_view text);

/// Such as memory=8GB,read=12GB,gops=80,delay=100us,rate=1gbit,count=4.
Survey parse_machines(std::string_view text);

}  // namespace dllama
