// The Jinja of chat templates, set up as transformers sets it up.
#pragma once

#include "root/text/jinja/parser.h"

namespace dllama::jinja {

class Template {
 public:
  /// Throws Error, with the line, if the source does not parse.
  explicit Template(std::string_view source);

  /// What the source spells is marked, and the variables keep their marks. Thread-safe. Throws Error.
  [[nodiscard]] MarkedText render(const Dict& variables) const;

 private:
  Node body_;
};

}  // namespace dllama::jinja
