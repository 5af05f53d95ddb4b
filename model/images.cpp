#include "model/images.h"

#include <array>

namespace quantgate {
namespace {

using Colour = std::array<uint32_t, 3>;

uint32_t scrambled(uint32_t x, uint32_t y) {
    const uint32_t mixed = (x * 73856093U ^ y * 19349663U) * 2654435761U;
    return (mixed ^ mixed >> 15) % 256;
}

Colour landscape(uint32_t x, uint32_t y) {
    const uint32_t grain = scrambled(x / 2, y / 2) / 8;
    return y > 150 + (x - 130) * (x - 130) / 500 ? Colour{40 + grain, 120 + grain, 40}
           : (x - 270) * (x - 270) + (y - 55) * (y - 55) < 900
               ? Colour{255, 220, 60}
               : Colour{80 + y / 2, 150 + y / 4, 240};
}

Colour page(uint32_t x, uint32_t y) {
    const bool in_a_word = x > 20 && y % 20 > 8 && x % 8 < 6 && scrambled(x / 8, y / 20) > 45;
    return in_a_word && scrambled(x / 2, y / 3) > 110 ? Colour{20, 20, 30} : Colour{245, 243, 235};
}

Colour chart(uint32_t x, uint32_t y) {
    const uint32_t bar = x / 40;
    return y > 220 ? Colour{0, 0, 0}
           : x % 40 > 10 && y > 30 + scrambled(bar, 1) * 2 / 3
               ? Colour{scrambled(bar, 2), scrambled(bar, 3), scrambled(bar, 4)}
               : Colour{255, 255, 255};
}

Colour texture(uint32_t x, uint32_t y) {
    Colour sum{};
    for (uint32_t scale = 1; scale <= 64; scale *= 4) {
        for (uint32_t channel = 0; channel < 3; ++channel) {
            sum.at(channel) += scrambled(x / scale + 1000 * channel, y / scale + scale) / 4;
        }
    }
    return sum;
}

}  // namespace

std::vector<Image> test_images() {
    std::vector<Image> images;
    for (const auto paint : {landscape, page, chart, texture}) {
        Image& image = images.emplace_back(Image{336, paint == page ? 448U : 224U});
        for (uint32_t i = 0; i < image.width * image.height; ++i) {
            const Colour colour = paint(i % image.width, i / image.width);
            image.rgb.insert(image.rgb.end(), colour.begin(), colour.end());
        }
    }
    return images;
}

}  // namespace quantgate
