#include <fmt/format.h>
#include <openssl/sha.h>

#include <atomic>
#include <thread>

#include "common/net/mesh.h"
#include "common/net/tcp.h"
#include "tests/support/commands.h"

namespace dllama {
namespace {

/// Serves a folder on loopback as the repository owner/model, the way the hub does.
class MockHub {
 public:
  explicit MockHub(Path folder) : folder_(std::move(folder)), thread_([this] { serve(); }) {}
  MockHub(const MockHub&) = delete;
  MockHub& operator=(const MockHub&) = delete;
  ~MockHub() {
    stopping_ = true;
    thread_.join();
  }

  [[nodiscard]] std::string endpoint() const { return "http://" + listener_.address().text(); }

  /// Large files are sent no further than this.
  std::atomic<size_t> cut_at = SIZE_MAX;
  std::atomic<bool> corrupts = false;
  std::atomic<bool> needs_token = false;
  std::atomic<size_t> requests = 0;
  std::atomic<size_t> weight_bytes_sent = 0;

 private:
  static void await(int descriptor, short event) {
    pollfd request{descriptor, event, 0};
    sleep_on({&request, 1}, Clock::now() + std::chrono::milliseconds(20));
  }

  void serve() {
    while (!stopping_) {
      await(listener_.descriptor(), POLLIN);
      try {
        if (const std::unique_ptr<Link> link = listener_.accept().link) answer(*link);
      } catch (const LinkError&) {  // NOLINT(bugprone-empty-catch): the client may hang up
      }
    }
  }

  void answer(Link& link) {
    std::string request;
    for (std::array<char, 4096> buffer{}; !request.ends_with("\r\n\r\n"); await(link.descriptor(), POLLIN | POLLOUT)) {
      request.append(buffer.data(), link.read_some(std::as_writable_bytes(std::span(buffer))));
    }
    const std::string response = respond(request);
    for (std::span rest = std::as_bytes(std::span(response)); !rest.empty(); await(link.descriptor(), POLLOUT)) {
      rest = rest.subspan(link.write_some(rest));
    }
  }

  [[nodiscard]] std::string listing() const {
    nlohmann::json model;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_)) {
      model["siblings"].push_back({{"rfilename", entry.path().lexically_relative(folder_)}});
    }
    return fmt::format("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{}", model.dump().size(),
                       model.dump());
  }

  std::string respond(const std::string& request) {
    ++requests;
    const auto after = [&](std::string_view marker, const char* ends) {
      const size_t at = request.find(marker);
      if (at == std::string::npos) return std::string();
      return request.substr(at + marker.size(), request.find_first_of(ends, at + marker.size()) - at - marker.size());
    };
    if (holds(request, "/api/models/owner/model")) return listing();
    const std::string revision_and_name = after("/owner/model/resolve/", " ");
    const std::string name = revision_and_name.substr(revision_and_name.find('/') + 1);
    if (name.empty() || (needs_token && after("Bearer ", "\r") != "secret"))
      return "HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n";
    const std::string common = "Connection: close\r\nX-Repo-Commit: abc123\r\n";
    if (!std::filesystem::exists(folder_ / name)) return "HTTP/1.1 404 No\r\n" + common + "Content-Length: 0\r\n\r\n";

    std::string body = read_file(folder_ / name);
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    SHA256(reinterpret_cast<const unsigned char*>(body.data()), body.size(), digest.data());
    const size_t start = std::strtoul(after("Range: bytes=", "-").c_str(), nullptr, 10);
    std::string head = fmt::format(
        "HTTP/1.1 {} OK\r\n{}ETag: \"{:02x}\"\r\nContent-Length: {}\r\nContent-Range: bytes {}-{}/{}\r\n\r\n",
        start > 0 ? 206 : 200, common, fmt::join(digest, ""), body.size() - start, start, body.size() - 1, body.size());
    if (request.starts_with("HEAD")) return head;
    if (name != "model.safetensors") return head + body;
    if (corrupts) ++body.back();
    body = body.substr(0, cut_at).substr(start);
    weight_bytes_sent += body.size();
    return head + body;
  }

  Path folder_;
  Listener listener_{{"127.0.0.1", 0}};
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

class Hub : public testing::Test {
 protected:
  Hub() { write_huggingface_folder(make_test_model(kSmallShape, WeightType::BF16), folder_ / "repository"); }

  [[nodiscard]] Outcome run(const std::string& model = "owner/model", const Words& variables = {}) const {
    return run_dllama({"inference", "--model", model, "--prompt", "Hi", "--steps", "4", "--temperature", "0", "--json"},
                      variables + Words{"HF_ENDPOINT=" + hub_.endpoint(), "HF_HOME=" + folder_ / "home",
                                        "HF_TOKEN=", "HF_HUB_CACHE=", "HF_HUB_OFFLINE=", "no_proxy=*"});
  }

  void expect_the_folders_tokens(const Outcome& outcome) const {
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(nlohmann::json::parse(outcome.out)["tokens"],
              nlohmann::json::parse(run(folder_ / "repository").out)["tokens"]);
  }

  const TemporaryFolder folder_;
  MockHub hub_{folder_ / "repository"};
};

TEST_F(Hub, ADownloadIsReusedWithoutAskingAgain) {
  expect_the_folders_tokens(run());
  EXPECT_TRUE(std::filesystem::exists(folder_ / "home/hub/models--owner--model/snapshots/abc123/config.json"));
  hub_.requests = 0;
  expect_the_folders_tokens(run());
  EXPECT_EQ(hub_.requests, 0);
}

TEST_F(Hub, ABrokenDownloadResumes) {
  hub_.cut_at = 100'000;
  const Outcome broken = run();
  EXPECT_EQ(broken.status, 1);
  EXPECT_TRUE(holds(broken.last_error_line(), "run the command again to resume"));
  hub_.cut_at = SIZE_MAX;
  expect_the_folders_tokens(run());
  EXPECT_EQ(hub_.weight_bytes_sent, std::filesystem::file_size(folder_ / "repository/model.safetensors"));
}

TEST_F(Hub, ADamagedDownloadIsNotKept) {
  hub_.corrupts = true;
  EXPECT_TRUE(holds(run().last_error_line(), "was damaged"));
  hub_.corrupts = false;
  expect_the_folders_tokens(run());
}

TEST_F(Hub, AGatedModelNeedsTheToken) {
  hub_.needs_token = true;
  EXPECT_TRUE(holds(run().last_error_line(), "needs HF_TOKEN"));
  EXPECT_TRUE(holds(run("owner/model", {"HF_HUB_OFFLINE=1"}).last_error_line(), "is not cached"));
  expect_the_folders_tokens(run("owner/model", {"HF_TOKEN=secret"}));
}

TEST_F(Hub, AQuantNamesOneGgufWithAllItsParts) {
  const auto path = [&](const std::string& name) { return folder_ / ("repository/" + name); };
  std::array<GgufDraft, 2> parts{GgufDraft(make_test_model(kWideShape, WeightType::Q4K))};
  parts[0].write(folder_ / "whole.gguf");
  parts[1].tensors.insert(parts[0].tensors.extract("output.weight"));
  std::filesystem::create_directory(path("Q4_K_M"));
  for (uint32_t part = 0; part < 2; ++part) {
    parts[part].values.insert({{"split.no", part}, {"split.count", 2U}});
    parts[part].write(path(fmt::format("Q4_K_M/m-Q4_K_M-0000{}-of-00002.gguf", part + 1)));
  }
  for (const char* other : {"m-UD-Q4_K_M.gguf", "m-IQ4_NL.gguf", "mmproj-f16.gguf"})
    write_file_atomically(path(other), "other");

  const auto tokens = [](const Outcome& outcome) { return nlohmann::json::parse(outcome.out)["tokens"]; };
  EXPECT_EQ(tokens(run("owner/model:q4_k_m")), tokens(run(folder_ / "whole.gguf")));
  EXPECT_EQ(run("owner/model:Q4_K_M", {"HF_HUB_OFFLINE=1"}).status, 0);
  EXPECT_TRUE(holds(run("owner/model:Q4_NL").err, "no GGUF file for Q4_NL; it has iq4_nl q4_k_m"));
  EXPECT_TRUE(holds(run("owner/model:F16").err, "no GGUF file for F16"));
}

}  // namespace
}  // namespace dllama
