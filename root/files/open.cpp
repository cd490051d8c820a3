#include "root/files/open.h"

#include "root/files/dllama_files.h"
#include "root/files/gguf.h"
#include "root/files/huggingface.h"

namespace dllama {
namespace {

enum class Format : uint8_t { Gguf, DllamaModel, DllamaTokenizer, Safetensors, Json, Unknown };

Format format_of(const MappedFile& file) {
  const std::string_view text = file.text();
  const uint32_t magic = text.size() < 4 ? 0 : ByteReader(file.bytes()).read<uint32_t>();
  if (text.starts_with("GGUF")) return Format::Gguf;
  if (magic == kDllamaModelMagic) return Format::DllamaModel;
  if (magic == kDllamaTokenizerMagic || magic == kOldDllamaTokenizerMagic) return Format::DllamaTokenizer;
  if (text.size() > 8 && text[7] == '\0' && text[8] == '{') return Format::Safetensors;
  if (const size_t start = text.find_first_not_of("\xEF\xBB\xBF \t\r\n"); start < text.size() && text[start] == '{') {
    return Format::Json;
  }
  return Format::Unknown;
}

Model read_model(const std::string& source) {
  FileFinder find = finder_for(source);
  if (!find) {
    const MappedFile file = map_model_file(file_for(source));
    const Format format = format_of(file);
    if (format == Format::Gguf) return read_gguf_model(first_part(Gguf(file)));
    if (format == Format::DllamaModel) return read_dllama_model(file);
    if (format == Format::DllamaTokenizer) throw Error("this is a tokenizer; give it with --tokenizer");
    if (format == Format::Unknown) throw Error("this is not a GGUF, distributed-llama or safetensors model");
    throw Error("this is one file of a Hugging Face model; give its folder");
  }
  Model model = read_huggingface_model(find);
  model.spec.hold_matrices_as(WeightType::Q40);
  return model;
}

Vocabulary read_vocabulary(const std::string& source) {
  if (const FileFinder find = finder_for(source)) return read_huggingface_tokenizer(find);
  const MappedFile file = map_model_file(file_for(source));
  const Format format = format_of(file);
  if (format == Format::Gguf) return read_gguf_vocabulary(first_part(Gguf(file)));
  if (format == Format::DllamaTokenizer) return read_dllama_tokenizer(file);
  if (format == Format::DllamaModel) throw Error("this model holds no tokenizer; give its .t file with --tokenizer");
  if (format != Format::Json) throw Error("this is not a GGUF, a .t file or a tokenizer.json in UTF-8");
  const FileFinder beside = folder_finder(file.path().parent_path());
  return read_huggingface_tokenizer(
      [&](const std::string& name) { return name == "tokenizer.json" ? file.path() : beside(name); });
}

}  // namespace

Model open_model(const std::string& source) {
  Model model;
  blame_on(source, [&] { model = read_model(source); });
  return model;
}

Vocabulary open_vocabulary(const std::string& source) {
  Vocabulary vocabulary;
  blame_on(source, [&] { vocabulary = read_vocabulary(source); });
  return vocabulary;
}

MappedFile map_model_file(const Path& path) {
  if (std::filesystem::is_symlink(path) && !std::filesystem::exists(path)) {
    throw Error("{} is a link to {}, which is missing", path.string(), std::filesystem::read_symlink(path).string());
  }
  MappedFile file(path);
  if (file.text().empty()) throw Error("{} is empty", path.string());
  if (file.text().starts_with("version https://git-lfs")) {
    throw Error("{} is a Git LFS pointer and not the file itself; run git lfs pull", path.string());
  }
  return file;
}

void blame_on(const std::string& name, FunctionRef<void()> action) {
  try {
    action();
  } catch (const std::exception& failure) {
    const std::string_view message = failure.what();
    const bool names_it =
        message.starts_with(name) || message.contains(" " + name) || message.contains("/" + name + " ");
    throw names_it ? Error("{}", message) : Error("{}: {}", name, message);
  }
}

}  // namespace dllama
