#include "root/files/gguf.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace dllama {
namespace {

constexpr uint32_t kString = 8;
constexpr uint32_t kArray = 9;
constexpr uint64_t kMostEntries = 1 << 16;
constexpr uint64_t kLongestList = 1 << 22;

std::string_view read_text(ByteReader& reader) { return reader.text(reader.read<uint64_t>()); }

double read_number(ByteReader& reader, uint32_t type, std::string_view key) {
  switch (type) {
    case 0:
    case 7:
      return reader.read<uint8_t>();
    case 1:
      return reader.read<int8_t>();
    case 2:
      return reader.read<uint16_t>();
    case 3:
      return reader.read<int16_t>();
    case 4:
      return reader.read<uint32_t>();
    case 5:
      return reader.read<int32_t>();
    case 6:
      return reader.read<float>();
    case 10:
      return static_cast<double>(reader.read<uint64_t>());
    case 11:
      return static_cast<double>(reader.read<int64_t>());
    case 12:
      return reader.read<double>();
    default:
      throw Error("the setting {} has the unexpected type {}", key, type);
  }
}

/// By GGUF's numbers.
constexpr std::array<std::string_view, 40> kTypeNames{
    "F32",    "F16",   "Q4_0",  "Q4_1",   "",      "",      "Q5_0",    "Q5_1",   "Q8_0",    "Q8_1",
    "Q2_K",   "Q3_K",  "Q4_K",  "Q5_K",   "Q6_K",  "Q8_K",  "IQ2_XXS", "IQ2_XS", "IQ3_XXS", "IQ1_S",
    "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS", "I8",    "I16",   "I32",     "I64",    "F64",     "IQ1_M",
    "BF16",   "",      "",      "",       "TQ1_0", "TQ2_0", "",        "",       "",        "MXFP4"};

/// By WeightType.
constexpr std::array<uint32_t, kWeightTypes.size()> kTypeNumbers{0, 1, 30, 2, 8, 3, 6, 7, 10, 11, 12, 13, 14, 20, 23};

WeightType weight_type(uint32_t number, std::string_view tensor) {
  const auto* found = std::ranges::find(kTypeNumbers, number);
  if (found != kTypeNumbers.end()) return static_cast<WeightType>(found - kTypeNumbers.begin());
  const bool is_named = number < kTypeNames.size() && !kTypeNames[number].empty();
  throw Error("the tensor {} has type {}, which is not supported; a K-quant such as Q4_K_M is", tensor,
              is_named ? std::string(kTypeNames[number]) : std::to_string(number));
}

template <class T>
T only_value(const std::vector<T>& values, std::optional<T> fallback, std::string_view key) {
  if (values.size() > 1) throw Error("the setting {} is a list, which is not supported", key);
  if (values.empty() && !fallback) throw Error("the setting {} is missing", key);
  return values.empty() ? *fallback : values[0];
}

}  // namespace

uint32_t gguf_type_number(WeightType type) { return kTypeNumbers[static_cast<size_t>(type)]; }

Gguf::Gguf(MappedFile file) : file_(std::move(file)) {
  ByteReader reader(file_.bytes());
  if (reader.text(4) != "GGUF") throw Error("{} is not a GGUF file", path().string());
  if (const auto version = reader.read<uint32_t>(); version != 2 && version != 3) {
    throw Error("GGUF version {} is not supported", version);
  }
  tensor_count_ = reader.read<uint64_t>();
  const auto value_count = reader.read<uint64_t>();
  if (tensor_count_ > kMostEntries || value_count > kMostEntries) {
    throw Error("the file is damaged: it claims {} tensors and {} settings", tensor_count_, value_count);
  }
  for (uint64_t i = 0; i < value_count; ++i) {
    const std::string_view key = read_text(reader);
    auto type = reader.read<uint32_t>();
    uint64_t count = 1;
    if (type == kArray) {
      type = reader.read<uint32_t>();
      count = reader.read<uint64_t>();
    }
    if (count > kLongestList) throw Error("the file is damaged: the setting {} claims {} entries", key, count);
    values_.emplace(key, Value{type, count, reader});
    for (; count > 0; --count) {
      type == kString ? static_cast<void>(read_text(reader)) : static_cast<void>(read_number(reader, type, key));
    }
  }
  tensor_list_offset_ = reader.offset();
}

std::vector<double> Gguf::numbers(std::string_view key) const {
  if (!has(key)) return {};
  Value value = values_.at(key);
  std::vector<double> result(value.count);
  for (double& number : result) number = read_number(value.start, value.type, key);
  return result;
}

std::vector<std::string_view> Gguf::texts(std::string_view key) const {
  if (!has(key)) return {};
  Value value = values_.at(key);
  if (value.type != kString) throw Error("the setting {} is not text", key);
  std::vector<std::string_view> result(value.count);
  for (std::string_view& text : result) text = read_text(value.start);
  return result;
}

double Gguf::number(std::string_view key, std::optional<double> fallback) const {
  return only_value(numbers(key), fallback, key);
}

size_t Gguf::count(std::string_view key, std::optional<size_t> fallback) const {
  const double value = number(key, fallback);
  if (!(value >= 0 && value <= UINT32_MAX) || value != std::floor(value))
    throw Error("the setting {} is {}", key, value);
  return static_cast<size_t>(value);
}

std::string_view Gguf::text(std::string_view key, std::optional<std::string_view> fallback) const {
  return only_value(texts(key), fallback, key);
}

NamedTensors Gguf::tensors() const {
  struct Entry {
    std::string_view name;
    std::vector<uint64_t> dimensions;
    WeightType type;
    uint64_t offset;
  };
  ByteReader reader(file_.bytes());
  reader.take(tensor_list_offset_);
  std::vector<Entry> entries(tensor_count_);
  for (Entry& entry : entries) {
    entry.name = read_text(reader);
    const auto rank = reader.read<uint32_t>();
    if (rank > 4) throw Error("the file is damaged: the tensor {} claims {} dimensions", entry.name, rank);
    for (uint32_t i = 0; i < rank; ++i) entry.dimensions.insert(entry.dimensions.begin(), reader.read<uint64_t>());
    entry.type = weight_type(reader.read<uint32_t>(), entry.name);
    entry.offset = std::min<uint64_t>(reader.read<uint64_t>(), file_.bytes().size());
  }
  const size_t data_offset = round_up(reader.offset(), std::max<size_t>(1, count("general.alignment", 32)));
  NamedTensors tensors;
  for (const Entry& entry : entries) {
    tensors.emplace(entry.name,
                    locate_tensor(file_, data_offset + entry.offset, entry.name, entry.type, entry.dimensions));
  }
  return tensors;
}

}  // namespace dllama
