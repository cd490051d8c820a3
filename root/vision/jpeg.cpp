#include <algorithm>
#include <cstdio>
#include <memory>

#include "root/vision/codecs.h"

// These need <cstdio> before them, and the second needs the first.
#include <jpeglib.h>
//
#include <jerror.h>

namespace dllama {
namespace {

/// Each scan of a progressive file walks the whole image, however few bytes it has. Encoders write about ten.
constexpr int kMostScans = 100;
constexpr int kExifMarker = JPEG_APP0 + 1;

struct Client {
  Escape escape;
  std::span<const uint8_t> exif;
};

Escape& escape_of(j_common_ptr decoder) { return static_cast<Client*>(decoder->client_data)->escape; }

void on_error(j_common_ptr decoder) {
  char message[JMSG_LENGTH_MAX];
  decoder->err->format_message(decoder, message);
  escape_of(decoder).fail(message);
}

/// Cameras write harmless oddities, so only the warnings after which the library would invent pixels are errors.
void on_warning(j_common_ptr decoder, int /*level*/) {
  const int code = decoder->err->msg_code;
  if (code == JWRN_JPEG_EOF) escape_of(decoder).fail(Escape::kCutShort);
  if (code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC) on_error(decoder);
}

void on_progress(j_common_ptr decoder) {
  if (reinterpret_cast<j_decompress_ptr>(decoder)->input_scan_number > kMostScans) {
    escape_of(decoder).fail("it has too many scans");
  }
}

/// The library's own way of saving markers takes time that grows with the square of their count.
boolean read_exif_marker(j_decompress_ptr decoder) {
  Client& client = *static_cast<Client*>(decoder->client_data);
  jpeg_source_mgr& source = *decoder->src;
  const std::span rest(source.next_input_byte, source.bytes_in_buffer);
  const size_t size = rest.size() < 2 ? 2 : std::max(2, rest[0] << 8 | rest[1]);
  if (size > rest.size()) client.escape.fail(Escape::kCutShort);
  const std::span content = rest.subspan(2, size - 2);
  if (client.exif.empty() && content.size() > sizeof kExifPrefix &&
      std::equal(std::begin(kExifPrefix), std::end(kExifPrefix), content.begin())) {
    client.exif = content.subspan(sizeof kExifPrefix);
  }
  source.skip_input_data(decoder, static_cast<long>(size));
  return TRUE;
}

}  // namespace

StoredImage decode_jpeg(std::span<const std::byte> file) {
  Client client;
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{on_progress};
  jpeg_decompress_struct decoder{};
  decoder.err = jpeg_std_error(&errors);
  decoder.client_data = &client;
  errors.error_exit = on_error;
  errors.emit_message = on_warning;
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(&decoder, jpeg_destroy_decompress);
  client.escape.guard("JPEG", [&] {
    jpeg_create_decompress(&decoder);
    decoder.progress = &progress;
    jpeg_mem_src(&decoder, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_set_marker_processor(&decoder, kExifMarker, read_exif_marker);
    jpeg_read_header(&decoder, TRUE);
  });

  const bool has_inks = decoder.jpeg_color_space == JCS_CMYK || decoder.jpeg_color_space == JCS_YCCK;
  const size_t channels = has_inks ? 4 : kChannels;
  decoder.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
  Image image = start_image(decoder.image_width, decoder.image_height, channels);
  client.escape.guard("JPEG", [&] {
    jpeg_start_decompress(&decoder);
    const size_t stride = image.width * channels;
    for (size_t y = 0; y < image.height; ++y) {
      image.pixels.resize((y + 1) * stride);
      JSAMPROW row = &image.pixels[y * stride];
      jpeg_read_scanlines(&decoder, &row, 1);
    }
  });
  // Files hold inks inverted, as Adobe's programs write them.
  if (has_inks) merge_fourth_channel(image, [](int ink, int black) { return (ink * black + 127) / 255; });
  return {std::move(image), {client.exif.begin(), client.exif.end()}};
}

}  // namespace dllama
