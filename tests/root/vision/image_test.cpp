#include <gtest/gtest.h>
#include <png.h>

#include "common/system/random.h"
#include "tests/support/errors.h"
#include "tests/support/image_files.h"
#include "tests/support/numbers.h"

namespace dllama {
namespace {

using namespace std::string_literals;

std::string exif_with(char orientation, bool is_big_endian = true) {
  return is_big_endian ? "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s + orientation + std::string(6, '\0')
                       : "II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"s + orientation + std::string(7, '\0');
}

Image plain(const std::vector<uint8_t>& samples) {
  Image image{19, 11};
  for (size_t i = 0; i < image.width * image.height; ++i) {
    image.pixels.insert(image.pixels.end(), samples.begin(), samples.end());
  }
  return image;
}

Image decoded(const std::string& file) { return decode_image(bytes_of(file)); }

testing::AssertionResult is_refused(const std::string& file, const std::string& reason) {
  return holds(error_of([&] { decoded(file); }), reason);
}

TEST(Png, EveryFormGivesItsColours) {
  const Image image = made_up_image(37, 21);
  EXPECT_EQ(decoded(png_file(image)), image);
  EXPECT_EQ(decoded(png_file(image, {.colour_type = PNG_COLOR_TYPE_RGB, .is_interlaced = true})), image);
  EXPECT_EQ(decoded(png_file(plain({1, 9, 2, 9, 3, 9}), {PNG_COLOR_TYPE_RGB, 16})), plain({1, 2, 3}));
  EXPECT_EQ(decoded(png_file(plain({70, 9}), {PNG_COLOR_TYPE_GRAY, 16})), plain({70, 70, 70}));
  EXPECT_EQ(decoded(png_file(plain({2}), {PNG_COLOR_TYPE_GRAY, 2})), plain({170, 170, 170}));
  EXPECT_EQ(decoded(png_file(plain({1}), {PNG_COLOR_TYPE_PALETTE, 4, false, {1, 2, 3, 4, 5, 6}})), plain({4, 5, 6}));
}

TEST(Png, WhiteShowsThroughWhatIsTransparent) {
  EXPECT_EQ(decoded(png_file(plain({0, 100, 255, 51}), {PNG_COLOR_TYPE_RGBA, 8, true})), plain({204, 224, 255}));
  EXPECT_EQ(decoded(png_file(plain({7, 255}), {PNG_COLOR_TYPE_GA})), plain({7, 7, 7}));
  EXPECT_EQ(decoded(png_file(plain({0}), {PNG_COLOR_TYPE_PALETTE, 8, false, {1, 2, 3}, {0}})), plain({255, 255, 255}));
}

TEST(Jpeg, EveryFormGivesItsColours) {
  const auto error = [](const std::string& file, const Image& expected) {
    const Image image = decoded(file);
    return relative_error(std::vector<float>(image.pixels.begin(), image.pixels.end()), expected.pixels);
  };
  const Image image = made_up_image(37, 21);
  EXPECT_LT(error(jpeg_file(image), image), 0.15);
  EXPECT_EQ(decoded(jpeg_file(image, {.is_progressive = true})), decoded(jpeg_file(image)));
  EXPECT_LT(error(jpeg_file(plain({90}), {JCS_GRAYSCALE, JCS_GRAYSCALE}), plain({90, 90, 90})), 0.01);
  for (const J_COLOR_SPACE stored : {JCS_CMYK, JCS_YCCK}) {
    EXPECT_LT(error(jpeg_file(plain({250, 100, 50, 204}), {JCS_CMYK, stored}), plain({200, 80, 40})), 0.02);
  }
}

TEST(Exif, AllEightOrientationsAreTurnedUpright) {
  const std::vector<std::vector<uint8_t>> upright{{1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1},
                                                  {4, 5, 6, 1, 2, 3}, {1, 4, 2, 5, 3, 6}, {4, 1, 5, 2, 6, 3},
                                                  {6, 3, 5, 2, 4, 1}, {3, 6, 2, 5, 1, 4}};
  for (char orientation = 1; orientation <= 8; ++orientation) {
    const PngForm form{.colour_type = PNG_COLOR_TYPE_GRAY, .exif = exif_with(orientation, orientation % 2 == 0)};
    const size_t width = orientation < 5 ? 3 : 2;
    EXPECT_EQ(decoded(png_file({3, 2, upright[0]}, form)),
              decoded(png_file({width, 6 / width, upright[orientation - 1]}, {PNG_COLOR_TYPE_GRAY})))
        << int{orientation};
  }
}

TEST(Exif, APhonesPortraitIsTurnedAndNonsenseIsIgnored) {
  const Image image = made_up_image(21, 150);
  const Image stored = decoded(jpeg_file(image));
  EXPECT_EQ(decoded(jpeg_file(image, {.exif = exif_with(6)})),
            decoded(png_file(stored, {.colour_type = PNG_COLOR_TYPE_RGB, .exif = exif_with(6)})));
  EXPECT_EQ(decoded(jpeg_file(image, {.exif = exif_with(6)})).width, 150);
  EXPECT_EQ(decoded(jpeg_file(image, {.exif = exif_with(9)})), stored);
  EXPECT_EQ(decoded(jpeg_file(image, {.exif = "nonsense"})), stored);
}

TEST(Images, OtherFormatsAreRefusedByName) {
  EXPECT_TRUE(is_refused("\0\0\0\030ftypheic"s, "HEIC"));
  EXPECT_TRUE(is_refused("RIFF....WEBPVP8 ", "WebP"));
  EXPECT_TRUE(is_refused("GIF89a", "GIF"));
  EXPECT_TRUE(is_refused("hi", "not a JPEG or PNG"));
  EXPECT_TRUE(is_refused("", "empty"));
}

TEST(Images, TooManyPixelsAreRefusedFromTheHeader) {
  std::string jpeg = jpeg_file(made_up_image(8, 8));
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\x40\0\x40\0"s);
  EXPECT_TRUE(is_refused(jpeg, "16384 x 16384 pixels; the limit is 120 megapixels"));
  EXPECT_TRUE(is_refused(png_file(made_up_image(kLongestSide + 1, 1)), "65501 x 1 pixels"));
}

TEST(Jpeg, EndlessScansAreRefused) {
  std::string file = jpeg_file(made_up_image(8, 8), {.is_progressive = true});
  const size_t first_scan = file.find("\xFF\xDA");
  const std::string first = file.substr(first_scan, file.find("\xFF\xC4", first_scan) - first_scan);
  for (int i = 0; i < 200; ++i) file.insert(first_scan, first);
  EXPECT_TRUE(is_refused(file, "too many scans"));
}

TEST(Images, DamagedFilesFailCleanlyAndInSilence) {
  const Image image = made_up_image(24, 17);
  testing::internal::CaptureStderr();
  for (const std::string& file : {jpeg_file(image, {.exif = exif_with(6)}), jpeg_file(image, {.is_progressive = true}),
                                  png_file(image, {.colour_type = PNG_COLOR_TYPE_RGB, .is_interlaced = true})}) {
    for (size_t size = 4; size + 2 < file.size(); ++size) {
      EXPECT_TRUE(is_refused(file.substr(0, size), "cannot decode the")) << size;
    }
    EXPECT_TRUE(is_refused(file.substr(0, file.size() - 20), "cut short"));
    for (size_t at = 0; at < file.size(); ++at) {
      std::string damaged = file;
      damaged[at] = static_cast<char>(derive_key(1, at));
      try {
        const Image result = decoded(damaged);
        EXPECT_EQ(result.pixels.size(), result.width * result.height * kChannels);
      } catch (const Error& failure) {
        EXPECT_EQ(std::string(failure.what()).find('\n'), std::string::npos);
      }
    }
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

}  // namespace
}  // namespace dllama
