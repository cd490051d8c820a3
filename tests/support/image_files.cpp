#include "tests/support/image_files.h"

#include <png.h>

#include "common/system/random.h"

namespace dllama {

Image made_up_image(size_t width, size_t height) {
  Image image{width, height, std::vector<uint8_t>(width * height * kChannels)};
  for (size_t i = 0; i < image.pixels.size(); ++i) {
    const size_t channel = i % kChannels;
    const size_t pixel = i / kChannels;
    image.pixels[i] = pixel % width * (channel + 1) + pixel / width * (3 - channel) + derive_key(0, i) % 32;
  }
  return image;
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

}  // namespace dllama
