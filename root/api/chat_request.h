#pragma once

#include "root/api/api_request.h"

namespace dllama {

class Field;

/// Reads a request's messages and tools, and puts the tools and the choice among them into `format`. Throws ApiError.
Chat read_chat(const Field& body, AnswerFormat& format);

}  // namespace dllama
