#include "root/files/source.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/system/error.h"
#include "root/files/hub.h"
#include "root/files/short_names.h"
#include "root/text/utf8.h"

namespace dllama {
namespace {

namespace fs = std::filesystem;

struct HubName {
  std::string repository;
  /// Empty for safetensors.
  std::string tag;
};

bool has_file_extension(const Path& name) {
  return std::set<Path>{".gguf", ".m", ".t", ".bin", ".json", ".safetensors"}.contains(name.extension());
}

/// A path that exists comes first, and a mistyped one is not looked for on the hub.
std::optional<HubName> hub_name_of(std::string source) {
  if (fs::exists(fs::symlink_status(source))) return std::nullopt;
  for (const ShortName& entry : kShortNames) {
    if (entry.name == lower_case(source)) source = entry.source;
  }
  const size_t colon = source.find(':');
  const std::string repository = source.substr(0, colon);
  if (!is_hub_name(repository)) return std::nullopt;
  if (colon != std::string::npos && colon + 1 < source.size()) return HubName{repository, source.substr(colon + 1)};
  if (has_file_extension(source)) return std::nullopt;
  return HubName{repository, lower_case(repository).ends_with("-gguf") ? "Q4_K_M" : ""};
}

/// The parts of each GGUF, by its lower-case name without folder, part number and extension.
std::map<std::string, std::set<std::string>> group_parts(const std::vector<std::string>& files) {
  constexpr std::string_view kPart = "-00001-of-00002";
  std::map<std::string, std::set<std::string>> models;
  for (const std::string& file : files) {
    if (Path(file).extension() != ".gguf") continue;
    std::string name = lower_case(Path(file).stem());
    if (name.size() > kPart.size() && name.rfind("-of-") == name.size() - 9) name.resize(name.size() - kPart.size());
    models[name].insert(file);
  }
  return models;
}

/// The parts of the model with the shortest name that ends in the tag, if they are all there.
std::set<std::string> find_parts(const std::vector<std::string>& files, const std::string& tag) {
  const auto as_file = group_parts({tag});
  const std::string wanted = as_file.empty() ? lower_case(tag) : as_file.begin()->first;
  std::set<std::string> best;
  size_t shortest = SIZE_MAX;
  for (const auto& [name, parts] : group_parts(files)) {
    const bool has_tag = name.size() > wanted.size() && name.ends_with(wanted) &&
                         name.find_last_of("-.", name.size() - wanted.size() - 1) == name.size() - wanted.size() - 1;
    const std::string& first = *parts.begin();
    const bool is_whole = !first.contains("-of-") || first.ends_with(fmt::format("-of-{:05}.gguf", parts.size()));
    if (!(name == wanted || (has_tag && !name.contains("mmproj"))) || !is_whole || name.size() >= shortest) continue;
    best = parts;
    shortest = name.size();
  }
  return best;
}

Path fetch_gguf(const HubName& name) {
  HubRepository repository(name.repository);
  std::set<std::string> parts = find_parts(repository.cached_files(), name.tag);
  const std::vector<std::string> files = parts.empty() ? repository.list_files() : std::vector<std::string>();
  if (parts.empty()) parts = find_parts(files, name.tag);
  if (parts.empty()) {
    std::string tags;
    for (const auto& model : group_parts(files)) tags += " " + model.first.substr(model.first.find_last_of("-.") + 1);
    throw Error("the repository has no GGUF file for {}; it has{}", name.tag, tags.empty() ? " none" : tags);
  }
  std::optional<Path> path;
  for (const std::string& part : parts) {
    path = repository.fetch(part);
    if (!path) throw Error("the hub lists {} but does not have it", part);
  }
  return path.value_or("");
}

}  // namespace

Path file_for(const std::string& source) {
  const std::optional<HubName> name = hub_name_of(source);
  if (!name && !source.contains('/') && !has_file_extension(source) && !fs::exists(source)) {
    std::string names;
    for (const ShortName& entry : kShortNames) names.append(" ").append(entry.name);
    throw Error("{} is not a file here, a hub name such as owner/repo, or one of the short names:{}", source, names);
  }
  return name && !name->tag.empty() ? fetch_gguf(*name) : Path(source);
}

FileFinder folder_finder(const Path& folder) {
  return [folder](const std::string& name) {
    // A broken link counts, so that reading it fails instead of its settings being passed over.
    return fs::exists(fs::symlink_status(folder / name)) ? std::optional(folder / name) : std::nullopt;
  };
}

FileFinder finder_for(const std::string& source) {
  if (fs::is_directory(source)) return folder_finder(source);
  const std::optional<HubName> name = hub_name_of(source);
  if (!name || !name->tag.empty()) return {};
  return [repository = std::make_shared<HubRepository>(name->repository)](const std::string& file) {
    return repository->fetch(file);
  };
}

}  // namespace dllama
