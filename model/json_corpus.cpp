#include "model/json_corpus.h"

#include <algorithm>
#include <regex>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"

namespace quantgate {
namespace {

using Record = nlohmann::ordered_json;  // templates print a tool's keys in their order
using Holds = JsonCorpus::Holds;

constexpr int kDeepest = 200;
constexpr const char* kRawAdvice = "--raw-bytes scores the file as plain text";

/// A discarded value if it is no JSON.
Record parsed(std::string_view text, const std::string& file) {
    const auto watch = [&](int depth, Record::parse_event_t /*event*/, Record& /*value*/) {
        if (depth > kDeepest) {
            throw Error("{} is nested more than {} deep; {}", file, kDeepest, kRawAdvice);
        }
        return true;
    };
    return Record::accept(text) ? Record::parse(text, watch) : Record(Record::value_t::discarded);
}

bool starts_like_records(std::string_view text) {
    static const std::regex start(R"(^(\[\s*)*\{\s*")");
    return std::regex_search(std::string(trim(text).substr(0, 200)), start);
}

bool is_turn(const Record& value) {
    return value.contains("role") || (value.contains("from") && value.contains("value"));
}

class Reader {
  public:
    explicit Reader(const std::string& file) : file_(file) {}

    void add(const Record& given, const std::string& place) {
        const bool bare = given.is_array() && !given.empty() && is_turn(given.front());
        const Record record = bare ? Record{{"messages", given}} : given;
        const auto under = [&](const char* names) -> const Record* {
            for (const auto& [key, value] : record.items()) {
                if (record.is_object() && matches_one_of(names, key) && !value.is_null()) {
                    return &value;
                }
            }
            return nullptr;
        };
        const Record* turns = under("messages conversation conversations");
        const Record* text = record.is_string() ? &record : under("text content");
        const Holds holds = turns != nullptr && turns->is_array()  ? Holds::conversations
                            : text != nullptr && text->is_string() ? Holds::texts
                                                                   : Holds::no_json;
        if (holds == Holds::no_json || (corpus.records++ > 0 && holds != corpus.holds)) {
            throw Error("{}: {} {}; {}", file_, place,
                        holds == Holds::no_json ? "is JSON with no text or messages"
                                                : "mixes plain texts with conversations",
                        kRawAdvice);
        }
        corpus.holds = holds;
        if (holds == Holds::texts) {
            corpus.text += (corpus.text.empty() || corpus.text.ends_with('\n') ? "" : "\n\n") +
                           text->get<std::string>();
        } else {
            const Record* tools = under("tools");
            corpus.text +=
                Record{{"messages", *turns}, {"tools", tools != nullptr ? *tools : Record()}}
                    .dump();
            end_line();
        }
    }

    void end_line() { corpus.text += corpus.holds == Holds::texts ? "" : "\n"; }

    JsonCorpus corpus;

  private:
    const std::string& file_;
};

/// A document's own records: itself, unless it only wraps a list of them.
Record records_of(const Record& whole) {
    if (whole.is_array()) {
        return !whole.empty() && is_turn(whole.front()) ? Record::array({whole}) : whole;
    }
    const auto is_list = [](const Record& value) {
        return value.is_array() && !value.empty() && !is_turn(value.front());
    };
    const bool wraps = std::ranges::count_if(whole, is_list) == 1 && !whole.contains("text") &&
                       !whole.contains("tools");
    return wraps ? *std::ranges::find_if(whole, is_list) : Record::array({whole});
}

}  // namespace

JsonCorpus read_json_corpus(std::string_view text, const std::string& file) {
    Reader reader(file);
    if (const Record whole = parsed(text, file); whole.is_structured()) {
        for (const Record& record : records_of(whole)) {
            reader.add(record, fmt::format("record {}", reader.corpus.records + 1));
        }
        return reader.corpus;
    }
    // Prose may quote some JSON, and a file of records may have a bad first line.
    const std::vector<std::string> start = split(text.substr(0, 1 << 22), '\n');
    if (!starts_like_records(text) && 2 * std::ranges::count_if(start, starts_like_records) <
                                          std::max<ptrdiff_t>(1, std::ssize(start))) {
        return {};
    }
    for (int number = 1; const std::string& line : lines_of(text)) {
        if (trim(line).empty()) {
            reader.end_line();
        } else if (const Record record = parsed(line, file); !record.is_discarded()) {
            reader.add(record, fmt::format("line {}", number));
        } else {
            throw Error("{} looks like JSON, but neither it nor its line {} is whole and valid; {}",
                        file, number, kRawAdvice);
        }
        ++number;
    }
    if (reader.corpus.holds == Holds::texts) {
        reader.corpus.text.erase(0, reader.corpus.text.find_first_not_of('\n'));
    }
    return reader.corpus;
}

}  // namespace quantgate
