// Model, tokenizer and image files.
#include <fstream>
#include <nlohmann/json.hpp>

#include "root/cluster/shares.h"
#include "root/files/gguf.h"
#include "root/files/gguf_writer.h"
#include "root/files/huggingface_config.h"
#include "root/files/open.h"
#include "root/text/tokenizer.h"
#include "root/vision/tower.h"
#include "tests/fuzz/target.h"
#include "tests/support/model_writers.h"
#include "tests/support/process.h"
#include "tests/support/test_model.h"
#include "tests/support/vision_models.h"

namespace dllama {
namespace {

constexpr TestShape kLeastShape{32, 32, 1, 1, 1, 261};

/// A Hugging Face folder, whose files take turns at being the input.
std::string path_of(const std::string& name) {
  static const TemporaryFolder folder;
  if (!std::filesystem::exists(folder / "config.json"))
    write_huggingface_folder(make_test_model(kLeastShape, WeightType::F16), folder / "");
  return folder / name;
}

std::string put(const std::string& name, const std::string& bytes) {
  std::ofstream(path_of(name), std::ios::binary) << bytes;
  return path_of(name);
}

/// Reads the last row of every tensor, as loading would.
void use_model(const std::string& source) {
  const Model model = open_model(source);
  std::ignore = model.embedding_of(model.spec.vocabulary - 1);
  for (const Slice& slice : slices_of(model.spec, whole_model(model.spec))) {
    Slice last = slice.pieces().back();
    last.rows.begin = last.rows.end - 1;
    last.type = WeightType::F32;
    model.copy_rows(last, std::vector<std::byte>(last.bytes()).data());
  }
}

void use_tokenizer(const std::string& source) {
  const Tokenizer tokenizer(open_vocabulary(source));
  for (const Token token : tokenizer.encode("a ~~é\n\n<|eot_id|> 12345 </s>😀")) std::ignore = tokenizer.text_of(token);
}

std::vector<std::string> gguf_seeds() {
  std::vector<std::string> seeds;
  for (const TestShape& shape :
       {kLeastShape, {32, 32, 1, 1, 1, 261, "qwen3moe", 3, 2}, {32, 32, 1, 1, 1, 261, "gemma3", 1, 1, 0, 8}}) {
    Model model = make_test_model(shape, WeightType::Q50);
    model.rope.scaling = RopeSettings::Scaling::Yarn;
    model.rope.original_context = 64;
    write_dllama_tokenizer(test_tokens(261), path_of("t"));
    write_gguf(model, open_vocabulary(path_of("t")), WeightType::Q40, path_of("seed"));
    seeds.push_back(read_file(path_of("seed")));
  }
  return seeds;
}

std::vector<std::string> dllama_model_seeds() {
  write_dllama_model(make_test_model(kLeastShape, WeightType::Q40), path_of("old"),
                     {{13, -1}, {14, 8}, {15, 1}, {16, 4}, {17, 64}});
  write_dllama_model(make_test_model({32, 32, 1, 1, 1, 3, "qwen3moe", 3, 2}, WeightType::Q40), path_of("new"));
  return {read_file(path_of("old")), read_file(path_of("new"))};
}

std::vector<std::string> dllama_tokenizer_seeds() {
  for (const bool old : {false, true}) write_dllama_tokenizer(test_tokens(261), path_of(old ? "old" : "new"), old);
  return {read_file(path_of("old")), read_file(path_of("new"))};
}

std::vector<std::string> config_seeds() {
  std::vector<std::string> seeds;
  for (const auto& entry : nlohmann::json::parse(read_file(DLLAMA_TEST_DATA "/architectures.json"))) {
    if (entry.contains("config")) seeds.push_back(entry["config"].dump());
  }
  return seeds;
}

std::vector<std::string> mmproj_seeds() {
  std::vector<std::string> seeds;
  for (const char* name : {"llava", "idefics"}) {
    mmproj_draft(recorded_vision(name), false).write(path_of("seed"));
    seeds.push_back(read_file(path_of("seed")));
  }
  return seeds;
}

}  // namespace

std::vector<FuzzTarget> file_targets() {
  return {
      {"gguf", [](const std::string& bytes) { use_model(put("input", bytes)); }, gguf_seeds},
      {"gguf-tokenizer", [](const std::string& bytes) { use_tokenizer(put("input", bytes)); }, gguf_seeds},
      {"mmproj", [](const std::string& bytes) { read_gguf_tower(Gguf(MappedFile(put("input", bytes)))); },
       mmproj_seeds},
      {"image", [](const std::string& bytes) { decode_image(bytes_of(bytes)); },
       [] { return std::vector{png_file(made_up_image(9, 5)), jpeg_file(made_up_image(17, 9))}; }},
      {"m", [](const std::string& bytes) { use_model(put("input", bytes)); }, dllama_model_seeds},
      {"t", [](const std::string& bytes) { use_tokenizer(put("input", bytes)); }, dllama_tokenizer_seeds},
      {"safetensors", [](const std::string& bytes) { use_model(Path(put("model.safetensors", bytes)).parent_path()); },
       [] { return std::vector{read_file(path_of("model.safetensors"))}; }},
      {"config-json", [](const std::string& bytes) { read_huggingface_config(put("input", bytes)); }, config_seeds},
      {"tokenizer-json", [](const std::string& bytes) { use_tokenizer(put("input", bytes)); },
       [] {
         return std::vector{read_file(path_of("tokenizer.json")), read_file(DLLAMA_TEST_DATA "/llama2.json"),
                            read_file(DLLAMA_TEST_DATA "/llama3.json")};
       }},
  };
}

}  // namespace dllama
