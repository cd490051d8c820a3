// The keys of the workers that this root has used, remembered as SSH remembers its hosts.
#pragma once

#include <string>

#include "common/net/address.h"

namespace dllama {

/// Throws LinkError if the address had another key before, unless this one is known too: addresses do change hands.
void check_worker_key(const Address& address, const std::string& fingerprint);
void remember_worker_key(const Address& address, const std::string& fingerprint);
/// False if no key was remembered for the address.
bool forget_worker_key(const Address& address);

}  // namespace dllama
