// Mutates sound inputs and feeds them to every parser, under ASan and UBSan. A parser may accept an
// input or throw Error; anything else ends the program.
//
//   fuzz [ROUNDS [SEED]]

#include <functional>

#include "base/error.h"
#include "base/folders.h"
#include "harness/binaries/binary.h"
#include "harness/config/suite.h"
#include "harness/store/format.h"
#include "harness/store/import.h"
#include "model/imatrix.h"
#include "model/kinship.h"
#include "model/kld_file.h"
#include "model/questions.h"
#include "quant/random.h"
#include "tests/unit/runs.h"

namespace quantgate {
namespace {

struct Parser {
    std::string name;
    std::string sound;
    std::function<void(const fs::path&)> parse;
};

std::string mutated(std::string bytes, Random& random) {
    const std::vector<std::string> pieces{"\xff\xff\xff\x7f",
                                          std::string(8, '\xff'),
                                          std::string(4, 0),
                                          "\n",
                                          ",",
                                          "\"",
                                          "[",
                                          "]",
                                          "=",
                                          "_",
                                          "nan",
                                          "1e999",
                                          "-1",
                                          "±",
                                          "("};
    for (int edits = random.between(1, 4); edits > 0 && !bytes.empty(); --edits) {
        // Binary files keep their structure at the front.
        const size_t at =
            random.next() % std::min<size_t>(bytes.size(), random.pick({64, 2048, 1 << 20}));
        const std::string& piece = pieces[random.next() % pieces.size()];
        switch (random.between(0, 5)) {
            case 0:
                bytes[at] = static_cast<char>(random.next());
                break;
            case 1:
                bytes.replace(at, piece.size(), piece);
                break;
            case 2:
                bytes.insert(at, piece);
                break;
            case 3:
                bytes.erase(at, random.between(1, 40));
                break;
            case 4:
                bytes.insert(at, bytes.substr(random.next() % bytes.size(), 60));
                break;
            default:
                bytes.resize(random.one_in(4) ? at : bytes.size());
        }
    }
    return bytes;
}

std::vector<Parser> parsers(const fs::path& folder) {
    const fs::path imatrix = resource_folder() / "model/reference/dense.imatrix.gguf";
    const std::vector<float> logits{1, 2, 3};
    const auto text = [](const fs::path& path) { return read_corpus(path).text; };
    const auto import = [](const fs::path& path) { import_files({path}, {}, {}, ""); };
    std::vector<Parser> all{
        {"gguf", read_file(imatrix),
         [](const fs::path& path) {
             std::ignore = unlike(Gguf(path), Gguf(path));
             read_imatrix(path);
         }},
        {"legacy imatrix", serialize({{"a", {1, 2}}, {"b", {3}}}), read_imatrix},
        {"kld", kld_header({{0, 1, 2, 1}, -1, 4, 1}, 3) + kld_row(logits),
         [](const fs::path& path) {
             KldFile base(path);
             base.score(0, 0, std::vector<float>(base.vocabulary()), 0);
         }},
        {"utf-16", std::string("\xff\xfeh\0i\0\r\0\n\0", 10),
         [](const fs::path& path) { read_corpus(path, {"UTF-16"}); }},
        {"hellaswag", "A: b\n1\nc\nd\ne\nf\n",
         [=](const fs::path& path) { read_hellaswag(text(path), "", 1); }},
        {"jsonl",
         R"({"activity_label": "A", "ctx": "[header] b [title] c", "endings": ["d", "e", "f", "g"], "label": 2})",
         [=](const fs::path& path) { read_hellaswag(text(path), "", 1); }},
        {"winogrande", "0,\"a, _ b\",c,d,1\n1,e _ f,g,h,2\n2,i _,j,k,1\n",
         [=](const fs::path& path) { read_winogrande(text(path), "", 1); }},
        {"ppl log",
         "file type = Q4_K - Medium\nfile size = 1 GiB (4.5 BPW)\nsize = 1, K (f16): 1, V (f16): "
         "1\nperplexity: calculating perplexity over 2 chunks, n_ctx=8,\n[1]4.2,[2]5.5,\nFinal "
         "estimate: PPL = 5.5 +/- 0.1\n",
         import},
        {"kld log",
         "kl_divergence: computing over 1 chunks, n_ctx=8\n 1 4.3 ± 0.6 -0.1 ± 0.1 0.002 ± 0.001 "
         "1.7 ± 0.2 % 96.8 ± 1.0 %\nMean PPL(Q)  : 4.3 ± 0.6\nMean    KLD: 0.002 ± 0.001\n",
         import},
        {"results table", "Title\nquant;ppl;kld;ctx\nq4_0;6,5 ± 0,1;0,01;512\n", import},
        {"suite",
         read_file(resource_folder() / "suites/hub.toml") +
             "[[mixes]]\nname='a'\npreset='b'\ntensors=['c=d']\n",
         [](const fs::path& path) { load_suite(path); }},
        {"elf", read_file(fs::read_symlink("/proc/self/exe").replace_filename("libplants.so")),
         [](const fs::path& path) {
             foreign_processor_of(path);
             const auto binary = open_binary(path);
             std::ignore = std::tuple(binary->symbols(), binary->soname(), binary->loaded_bytes());
         }}};
    const Fields tables = to_tables(run_of({0.1, 0.2}, 'a'));
    for (const auto& [name, content] : tables) {
        write_file(folder / name, content);
        all.push_back(
            {name, content, [](const fs::path& path) { from_tables(path.parent_path()); }});
    }
    return all;
}

}  // namespace
}  // namespace quantgate

int main(int argc, char** argv) try {
    using namespace quantgate;
    const int rounds = argc > 1 ? std::stoi(argv[1]) : 500;
    const TemporaryFolder folder(fs::temp_directory_path() / "quantgate-");
    for (const auto& [name, sound, parse] : parsers(folder.path())) {
        Random random(argc > 2 ? std::stoul(argv[2]) : 1, name);
        const fs::path path = folder.path() / name;
        int refused = 0;
        for (int round = 0; round < rounds; ++round) {
            std::ofstream(path, std::ios::binary) << mutated(sound, random);
            try {
                parse(path);
            } catch (const Error&) {
                ++refused;
            }
        }
        write_file(path, sound);
        parse(path);
        fmt::print("{}: {} of {} refused\n", name, refused, rounds);
    }
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "fuzz: %s\n", error.what());
    return 1;
}
