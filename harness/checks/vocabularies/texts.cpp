#include "harness/checks/vocabularies/made.h"
#include "quant/random.h"

namespace quantgate {

std::vector<std::string> mixed_texts(const std::vector<std::string>& special) {
    std::vector<std::string> pieces = {
        // clang-format off
        " ", " ", "  ", "    ", "\n", "\n\n", "\r\n", "\t", "\u00a0", "\u3000", "\u200d",
        "\ufeff", "\x01", "the", "The", "THE", "camelCase", "snake_case", "unbelievably", "x",
        "'s", "'T", "'re", "'LL", "\u2019d", "0", "42", "123", "1234567", "3.14", "\u0663",
        "\u00b2", "\u2167", ".", ",", "!?", "...", "//", "->", "(", "\"", "$", "+", "<", "|",
        "`", "~", "caf\u00e9", "cafe\u0301", "\u00c4\u00df", "\u0130", "\ufb01", "Ελλάς",
        "Привет", "中文", "。", "ひらがな", "カタ", "한국어", "العربية", "हिन्दी", "ไทย", "🦙", "👩\u200d🔬",
        "\u2581", "\U0010fffd"
        // clang-format on
    };
    pieces.insert(pieces.end(), special.begin(), special.end());
    Random random(0, "texts");
    std::vector<std::string> texts(400);
    for (size_t i = 0; i < texts.size(); ++i) {
        for (size_t count = i % 24; count > 0; --count) {
            texts[i] += pieces[random.next() % pieces.size()];
        }
    }
    texts.emplace_back(3000, 'a');
    texts.emplace_back(300, ' ');
    return texts;
}

}  // namespace quantgate
