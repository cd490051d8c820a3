// The keys of the workers that this root has used, remembered as SSH remembers its hosts.
#pragma once

#include <string>

#include "common/net/address.h"

namespace dllama {

bool is_known_worker_key(const std::string& fingerprint);
/// Throws LinkError for an unknown key, if it must be known or the address had another before. A known key is welcome
/// at any address, since those do change hands.
void check_worker_key(const Address& address, const std::string& fingerprint, bool must_be_known);
void remember_worker_key(const Address& address, const std::string& fingerprint);
/// False if no key was remembered for the address.
bool forget_worker_key(const Address& address);

}  // namespace dllama
