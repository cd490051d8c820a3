#include "root/vision/image.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <string_view>

#include "common/system/error.h"
#include "root/vision/codecs.h"

namespace dllama {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  const char* format;
};

constexpr std::array<Signature, 15> kOtherFormats{{{4, "ftypavi", "AVIF"},
                                                   {4, "ftyphe", "HEIC"},
                                                   {4, "ftypmif1", "HEIC"},
                                                   {4, "ftypmsf1", "HEIC"},
                                                   {8, "WEBP", "WebP"},
                                                   {0, "GIF8", "GIF"},
                                                   {0, "BM", "BMP"},
                                                   {0, "II*\0"sv, "TIFF"},
                                                   {0, "MM\0*"sv, "TIFF"},
                                                   {0, "\xFF\x0A", "JPEG XL"},
                                                   {4, "JXL ", "JPEG XL"},
                                                   {4, "jP  ", "JPEG 2000"},
                                                   {0, "%PDF", "PDF"},
                                                   {0, "<svg", "SVG"},
                                                   {0, "<?xml", "SVG or other XML"}}};

StoredImage decode_stored(std::span<const std::byte> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (text.empty()) throw Error("the image is empty");
  if (text.starts_with("\xFF\xD8\xFF")) return decode_jpeg(file);
  if (text.starts_with("\x89PNG")) return decode_png(file);
  for (const Signature& signature : kOtherFormats) {
    if (text.substr(std::min(signature.offset, text.size())).starts_with(signature.bytes)) {
      throw Error("the image is in the {} format; convert it to JPEG or PNG", signature.format);
    }
  }
  throw Error("the image is not a JPEG or PNG file");
}

/// From 1, which is upright and stands in for anything unreadable, to 8.
unsigned orientation_of(std::vector<uint8_t> exif) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif.empty() ? nullptr : exif_data_new(), exif_data_unref);
  if (!data) return 1;
  exif.insert(exif.begin(), std::begin(kExifPrefix), std::end(kExifPrefix));
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), exif.data(), static_cast<unsigned>(exif.size()));
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  unsigned value = 1;
  if (entry->format == EXIF_FORMAT_SHORT && entry->size >= 2) value = exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG && entry->size >= 4) value = exif_get_long(entry->data, order);
  return value >= 1 && value <= 8 ? value : 1;
}

Image turned_upright(const Image& stored, unsigned orientation) {
  // Columns are taken in bands, so that a transposed read stays in the cache.
  constexpr size_t kBand = 64;
  const bool transposes = orientation >= 5;
  const bool mirrors_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool mirrors_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image upright{transposes ? stored.height : stored.width, transposes ? stored.width : stored.height,
                std::vector<uint8_t>(stored.pixels.size())};
  for (size_t band = 0; band < upright.width; band += kBand) {
    for (size_t y = 0; y < upright.height; ++y) {
      for (size_t x = band; x < std::min(band + kBand, upright.width); ++x) {
        const size_t column = transposes ? y : x;
        const size_t row = transposes ? x : y;
        std::memcpy(
            upright.at(x, y),
            stored.at(mirrors_x ? stored.width - 1 - column : column, mirrors_y ? stored.height - 1 - row : row),
            kChannels);
      }
    }
  }
  return upright;
}

}  // namespace

Image decode_image(std::span<const std::byte> file) {
  StoredImage stored = decode_stored(file);
  const unsigned orientation = orientation_of(std::move(stored.exif));
  return orientation == 1 ? std::move(stored.image) : turned_upright(stored.image, orientation);
}

}  // namespace dllama
