#include "harness/binaries/code_map.h"

#include <gtest/gtest.h>

#include "base/command.h"
#include "base/text.h"
#include "harness/binaries/instructions.h"

namespace quantgate {
namespace {

const std::string kLibrarySource = R"(
#include <stdio.h>
#define APART __attribute__((noinline))
APART static float scale(float x) { return x * 1.5f; }
APART static float shift(float x) { return x + 7.25f; }
float caller(float x) { return scale(x) * x + 3.5f; }
float other(float x) { return shift(x) * 3.5f; }
static const int table[] = {3, 1, 4, 1, 5, 9, 2, 6};
int look_up(int i) { return table[i]; }
void say(void) { puts("hello"); }
const char *const names[] = {"third", "fourth"};
float (*const steps[])(float) = {scale, shift};
int choose(int i, int x) {
    switch (i) {
        case 0: return x * 7;
        case 1: return x / 3;
        case 2: case 6: return x ^ 99;
        case 3: return x % 11;
        case 4: case 5: return x * x;
        case 7: return x << 9;
    }
    return 0;
}
)";

class CodeMaps : public testing::Test {
  protected:
    using Names = std::set<std::string>;

    void SetUp() override {
        if (!can_read_instructions() || open_binary("/proc/self/exe")->processor() != "x86_64") {
            GTEST_SKIP() << "only x86-64 code is mapped, with Zydis";
        }
    }

    [[nodiscard]] LibraryLayout compiled(const std::string& source, const char* flag = "-g") const {
        const std::string path = (folder_.path() / "library").string();
        write_file(path + ".c", source);
        EXPECT_EQ(
            run_program({"cc", "-O1", "-shared", "-fPIC", flag, path + ".c", "-o", path}).status,
            0);
        return open_binary(path)->layout();
    }

    /// The functions that have another digest after the edit, and "rest".
    [[nodiscard]] Names moved_by(const std::string& from, const std::string& to) const {
        const auto digests = [&](const std::string& source) {
            const LibraryLayout layout = compiled(source);
            const CodeMap map = map_code(layout).value_or(CodeMap());
            std::map<std::string, std::string> all{{"rest", map.rest}};
            for (const LibraryLayout::Symbol& symbol : layout.symbols) {
                if (symbol.is_function) {
                    all[symbol.name] = std::to_string(map.functions.at(symbol.address));
                }
            }
            return all;
        };
        const auto after = digests(replace_all(kLibrarySource, from, to));
        Names moved;
        for (const auto& [name, digest] : digests(kLibrarySource)) {
            if (after.at(name) != digest) {
                moved.insert(name);
            }
        }
        return moved;
    }

  private:
    TemporaryFolder folder_{fs::temp_directory_path() / "quantgate-test-"};
};

TEST_F(CodeMaps, AnEditMovesOnlyItsOwnFunctionThoughAllElseShifts) {
    EXPECT_EQ(moved_by("x * 1.5f", "((x * 1.5f + 2.25f) * x - 8.5f) / (x + 0.3f)"), Names{"scale"});
    EXPECT_EQ(moved_by("7.25f", "7.5f"), Names{"shift"});
    EXPECT_EQ(moved_by("x + 3.5f", "x + 4.5f"), Names{"caller"});
    EXPECT_EQ(moved_by("return scale(x)", "return shift(x)"), Names{"caller"});
    EXPECT_EQ(moved_by("case 2: case 6: return x ^ 99;\n        case 3: return x % 11;\n        "
                       "case 4: case 5:",
                       "case 2: case 5: return x ^ 99;\n        case 3: return x % 11;\n        "
                       "case 4: case 6:"),
              Names{"choose"});
}

TEST_F(CodeMaps, DataThatAPointerCanReachCountsForEveryFunction) {
    EXPECT_TRUE(moved_by("9, 2, 6", "9, 2, 0").contains("rest"));
    EXPECT_TRUE(moved_by("{scale, shift}", "{shift, scale}").contains("rest"));
}

TEST_F(CodeMaps, ATextCountsForThoseThatNameIt) {
    EXPECT_EQ(moved_by("hello", "hullo"), Names{"say"});
    EXPECT_EQ(moved_by("puts(", "puts(\"one more\"), puts("), Names{"say"});
    EXPECT_TRUE(moved_by("fourth", "forth").contains("rest"));
}

TEST_F(CodeMaps, WhatAFunctionCatchesIsPartOfIt) {
    const auto digest = [&](const std::string& first, const std::string& caught) {
        const LibraryLayout layout = compiled(
            fmt::format("void risk(); int a(int x) {{ try {{ risk(); }} catch (int) {{}} catch "
                        "(long) {{}} return {}; }}"
                        "extern \"C\" void guarded() {{ try {{ risk(); }} catch ({}) {{}} }}",
                        first, caught),
            "-xc++");
        return map_code(layout).value_or(CodeMap()).functions.at(layout.exported.at("guarded"));
    };
    EXPECT_NE(digest("x", "int"), digest("x", "long"));
    EXPECT_EQ(digest("x", "int"), digest("x * 1.5 / (x + 2.5) + (risk(), 1)", "int"));
}

TEST_F(CodeMaps, NoByteOfAFunctionOrOfConstantDataChangesUnseen) {
    LibraryLayout layout = compiled(kLibrarySource);
    const CodeMap sound = map_code(layout).value_or(CodeMap());
    ASSERT_FALSE(sound.functions.empty());
    for (LibraryLayout::Section& section : layout.sections) {
        for (size_t i = 0; i < section.bytes.size(); ++i) {
            const auto owns_it = [&](const LibraryLayout::Symbol& symbol) {
                return symbol.is_function && section.address + i - symbol.address < symbol.size;
            };
            if (section.name == ".rodata" || std::ranges::any_of(layout.symbols, owns_it)) {
                section.bytes[i] ^= 0x10;
                const CodeMap map = map_code(layout).value_or(CodeMap());
                EXPECT_TRUE(map.rest != sound.rest || map.functions != sound.functions)
                    << section.name << " + " << i;
                section.bytes[i] ^= 0x10;
            }
        }
    }
}

TEST_F(CodeMaps, ALibraryWithoutItsLocalSymbolsIsNotMapped) {
    EXPECT_FALSE(map_code(compiled(kLibrarySource, "-s")));
    EXPECT_FALSE(map_code(compiled(kLibrarySource, "-Wl,--discard-all")));
}

}  // namespace
}  // namespace quantgate
