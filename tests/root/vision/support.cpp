#include "tests/root/vision/support.h"

#include <png.h>
#include <zlib.h>

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "common/system/random.h"
#include "tests/support/numbers.h"

namespace dllama {
namespace {

using nlohmann::json;

StoredTensor made_up_weights(const std::string& name, const std::vector<size_t>& shape) {
  std::vector<float> values(std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies()));
  const size_t inputs = values.size() / shape[0];
  const double scale = shape.size() > 1 ? 2 / std::sqrt(inputs) : 0.3;
  const double offset = shape.size() == 1 && name.ends_with("weight") ? 1 : 0;
  const uint32_t key = checksum(bytes_of(name));
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>((static_cast<double>(derive_key(key, i) % 2001) / 1000 - 1) * scale + offset);
  }
  const Shape folded{values.size() / shape.back(), shape.back()};
  return StoredTensor::of_values(folded, std::move(values));
}

std::string mmproj_name(std::string name, bool is_older) {
  const std::vector<std::pair<std::string, std::string>> changes{{"vision_tower", "v"},
                                                                 {"vision_model", "v"},
                                                                 {"embeddings.", ""},
                                                                 {"embedding", "embd"},
                                                                 {"encoder.layers", "blk"},
                                                                 {"multi_modal_projector.linear_1", "mm.0"},
                                                                 {"multi_modal_projector.linear_2", "mm.2"},
                                                                 {"connector.modality_projection.proj", "mm.model.fc"},
                                                                 {"self_attn.", "attn_"},
                                                                 {"_proj", ""},
                                                                 {"layer_norm", "ln"},
                                                                 {"layernorm", "ln"},
                                                                 {"layrnorm", "ln"},
                                                                 {"mlp.fc1", is_older ? "ffn_down" : "ffn_up"},
                                                                 {"mlp.fc2", is_older ? "ffn_up" : "ffn_down"}};
  for (const auto& [from, to] : changes) {
    if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
  }
  return name;
}

}  // namespace

json recorded_vision(const std::string& name) {
  return json::parse(read_file(DLLAMA_TEST_DATA "/vision.json")).at(name);
}

double sampled_error(std::span<const float> rows, const std::vector<float>& expected) {
  std::vector<float> samples(expected.size());
  for (size_t i = 0; i < samples.size(); ++i) samples[i] = rows[i * (rows.size() - 1) / (samples.size() - 1)];
  return relative_error(samples, expected);
}

Image made_up_image(size_t width, size_t height) {
  Image image{width, height, std::vector<uint8_t>(width * height * kChannels)};
  for (size_t i = 0; i < image.pixels.size(); ++i) {
    const size_t channel = i % kChannels;
    const size_t pixel = i / kChannels;
    image.pixels[i] = pixel % width * (channel + 1) + pixel / width * (3 - channel) + derive_key(0, i) % 32;
  }
  return image;
}

uint32_t checksum(std::span<const std::byte> bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string png_file(const Image& image, const PngForm& form) {
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp writer, png_bytep data, size_t size) {
    static_cast<std::string*>(png_get_io_ptr(writer))->append(reinterpret_cast<const char*>(data), size);
  };
  png_set_write_fn(png, &file, append, [](png_structp /*writer*/) {});
  png_set_IHDR(png, info, image.width, image.height, form.depth, form.colour_type,
               form.is_interlaced ? PNG_INTERLACE_ADAM7 : PNG_INTERLACE_NONE, 0, 0);
  if (!form.palette.empty()) {
    png_set_PLTE(png, info, reinterpret_cast<png_const_colorp>(form.palette.data()), form.palette.size() / kChannels);
  }
  if (!form.alphas.empty()) png_set_tRNS(png, info, form.alphas.data(), form.alphas.size(), nullptr);
  std::vector<uint8_t> exif(form.exif.begin(), form.exif.end());
  if (!exif.empty()) png_set_eXIf_1(png, info, exif.size(), exif.data());
  std::vector<uint8_t> samples = image.pixels;
  std::vector<png_bytep> rows(image.height);
  for (size_t y = 0; y < image.height; ++y) rows[y] = &samples[y * (samples.size() / image.height)];
  png_set_rows(png, info, rows.data());
  png_write_png(png, info, PNG_TRANSFORM_PACKING, nullptr);
  png_destroy_write_struct(&png, &info);
  return file;
}

std::string png_file(const Image& image) { return png_file(image, {PNG_COLOR_TYPE_RGB}); }

std::string jpeg_file(Image image, const JpegForm& form) {
  using namespace std::string_literals;
  jpeg_error_mgr errors{};
  jpeg_compress_struct encoder{};
  encoder.err = jpeg_std_error(&errors);
  jpeg_create_compress(&encoder);
  std::vector<unsigned char> buffer(1 << 20);
  unsigned char* data = buffer.data();
  unsigned long size = buffer.size();
  jpeg_mem_dest(&encoder, &data, &size);
  const size_t stride = image.pixels.size() / image.height;
  encoder.image_width = image.width;
  encoder.image_height = image.height;
  encoder.input_components = static_cast<int>(stride / image.width);
  encoder.in_color_space = form.given;
  jpeg_set_defaults(&encoder);
  jpeg_set_colorspace(&encoder, form.stored);
  jpeg_set_quality(&encoder, 95, TRUE);
  if (form.is_progressive) jpeg_simple_progression(&encoder);
  jpeg_start_compress(&encoder, TRUE);
  for (const std::string& marker : {"http://ns.adobe.com/xap/1.0/"s, "Exif\0\0"s + form.exif}) {
    jpeg_write_marker(&encoder, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(marker.data()), marker.size());
  }
  for (size_t y = 0; y < image.height; ++y) {
    JSAMPROW row = &image.pixels[y * stride];
    jpeg_write_scanlines(&encoder, &row, 1);
  }
  jpeg_finish_compress(&encoder);
  jpeg_destroy_compress(&encoder);
  return {reinterpret_cast<const char*>(data), size};
}

void write_made_up_weights(const json& shapes, const std::string& prefix, const Path& folder) {
  json header;
  std::string data;
  for (const auto& [name, shape] : shapes.items()) {
    const StoredTensor tensor = made_up_weights(name, shape);
    const size_t start = data.size();
    data.append(reinterpret_cast<const char*>(tensor.data), tensor.shape.rows * tensor.stride());
    header[prefix + name] = {{"dtype", "F32"}, {"shape", shape}, {"data_offsets", {start, data.size()}}};
  }
  const std::string text = header.dump();
  const uint64_t size = text.size();
  std::ofstream(folder / "model.safetensors", std::ios::binary).write(reinterpret_cast<const char*>(&size), sizeof size)
      << text << data;
}

void write_vision_folder(const json& recorded, const Path& folder) {
  std::filesystem::create_directories(folder);
  std::ofstream(folder / "config.json") << recorded["config"];
  std::ofstream(folder / "preprocessor_config.json") << recorded["processor"];
  write_made_up_weights(recorded["shapes"], "model.", folder);
}

GgufDraft mmproj_draft(const json& recorded, bool is_older) {
  const bool is_llava = recorded["config"]["model_type"] == "llava";
  const auto size = [&](const char* key) { return recorded["config"]["vision_config"][key].get<uint32_t>(); };
  const uint32_t layers = size("num_hidden_layers") - (is_llava ? 1 : 0);
  const std::vector halves{0.5F, 0.5F, 0.5F};
  GgufDraft draft;
  draft.values = {{"general.architecture", "clip"},
                  {"clip.projector_type", is_llava ? "mlp" : "idefics3"},
                  {"clip.use_gelu", is_llava ? 0U : 1U},
                  {"clip.vision.image_size", size("image_size")},
                  {"clip.vision.patch_size", size("patch_size")},
                  {"clip.vision.embedding_length", size("hidden_size")},
                  {"clip.vision.block_count", layers},
                  {"clip.vision.attention.head_count", size("num_attention_heads")},
                  {"clip.vision.attention.layer_norm_epsilon", is_llava ? 1e-5F : 1e-6F},
                  {"clip.vision.image_mean", is_llava ? std::vector{0.48145466F, 0.4578275F, 0.40821073F} : halves},
                  {"clip.vision.image_std", is_llava ? std::vector{0.26862954F, 0.26130258F, 0.27577711F} : halves}};
  if (!is_llava) {
    draft.values["clip.vision.projector.scale_factor"] = recorded["config"]["scale_factor"].get<uint32_t>();
    draft.values["clip.vision.preproc_image_size"] = recorded["processor"]["size"]["longest_edge"].get<uint32_t>();
  } else if (is_older) {
    draft.values.erase("clip.projector_type");
  } else {
    draft.values["clip.vision.feature_layer"] = std::vector{layers};
  }
  for (const auto& [name, shape] : recorded["shapes"].items()) {
    const std::string new_name = mmproj_name(name, is_older);
    const bool is_dropped = new_name.starts_with("v.blk." + std::to_string(layers)) || new_name.starts_with("v.post");
    if (!is_llava || !is_dropped) draft.tensors[new_name] = {made_up_weights(name, shape), 0};
  }
  return draft;
}

}  // namespace dllama
