// Vision models made from formulas, which tests/data/make_vision.py shares.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "tests/support/image_files.h"
#include "tests/support/model_writers.h"

namespace dllama {

/// Of the rows that the small towers give.
inline constexpr size_t kRecordedWidth = 128;

/// One entry of vision.json.
nlohmann::json recorded_vision(const std::string& name);
/// The relative error of a tile's rows, at the places that were recorded.
double sampled_error(std::span<const float> rows, const std::vector<float>& expected);

uint32_t checksum(std::span<const std::byte> bytes);

/// Writes model.safetensors, with `prefix` before each name.
void write_made_up_weights(const nlohmann::json& shapes, const std::string& prefix, const Path& folder);
/// The tower and projector of a recorded case, without a language model.
void write_vision_folder(const nlohmann::json& recorded, const Path& folder);
/// As llama.cpp's converters make it. The older ones swap the names of the feed-forward matrices.
GgufDraft mmproj_draft(const nlohmann::json& recorded, bool is_older);

}  // namespace dllama
