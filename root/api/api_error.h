#pragma once

#include <string>

#include "common/system/error.h"

namespace dllama {

/// A refusal, with what OpenAI's errors hold.
class ApiError : public Error {
 public:
  ApiError(unsigned status, std::string code, const std::string& message, std::string param = "")
      : Error("{}", message), status_(status), code_(std::move(code)), param_(std::move(param)) {}

  [[nodiscard]] unsigned status() const { return status_; }
  [[nodiscard]] const std::string& code() const { return code_; }
  /// The field at fault, or empty.
  [[nodiscard]] const std::string& param() const { return param_; }

 private:
  unsigned status_;
  std::string code_;
  std::string param_;
};

}  // namespace dllama
