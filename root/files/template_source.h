// The built-in chat templates, and the choice of a template's source.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "common/system/files.h"
#include "root/text/vocabulary.h"

namespace dllama {

/// The default template of a tokenizer_config.json or chat_template.json. Empty if it has none.
std::string chat_template_in(const nlohmann::json& settings);

/// The template in a file of Jinja, or of such JSON.
std::string read_template_file(const Path& path);

/// The source that `--chat-template llama2|llama3|deepSeek3|chatml|FILE` names, or the model's own if `flag` is empty.
/// Throws Error if there is none.
std::string load_template_source(const std::string& flag, const Vocabulary& vocabulary);

}  // namespace dllama
