#include "harness/store/chronology.h"

#include <algorithm>
#include <chrono>
#include <regex>

#include "base/error.h"
#include "base/text.h"
#include "harness/store/store.h"

namespace quantgate {
namespace {

bool is_numbered(const fs::path& run) {
    return run.filename().string().find_first_of("0123456789") != std::string::npos;
}

}  // namespace

int64_t parse_date(const std::string& text, const std::string& place) {
    static const std::regex form(
        R"((\d{4})[-/](\d\d?)[-/](\d\d?)(?:[T ](\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?(?:Z|UTC|([+-])(\d\d):?(\d\d)?)?)?)",
        std::regex::icase);
    std::smatch match;
    const bool fits = text.size() < 64 && std::regex_match(text, match, form);
    const auto number = [&](int group) {
        return fits && match[group].matched ? std::stoi(match[group]) : 0;
    };
    const auto day = std::chrono::year(number(1)) / number(2) / number(3);
    if (!day.ok() || number(4) > 23 || number(5) > 59 || number(6) > 60) {
        throw Error("{}: '{:.64}' is not a date such as 2026-03-01 or 2026-03-01T04:00:00Z", place,
                    text);
    }
    const int zone = (match[7] == "-" ? -1 : 1) * (60 * number(8) + number(9));
    return ((std::chrono::sys_days(day).time_since_epoch().count() * int64_t{24} + number(4)) * 60 +
            number(5) - zone) *
               60 +
           number(6);
}

std::optional<int64_t> date_measured(const fs::path& run) {
    Fields fields = load_provenance(run);
    const std::string& date = fields[fields["suite"] == "import" ? "measured" : "date"];
    return date.empty() ? std::nullopt
                        : std::optional(parse_date(date, (run / "run.csv").string()));
}

Series find_series(const fs::path& folder) {
    std::vector<std::pair<std::optional<int64_t>, fs::path>> dated;
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(folder, ignored)) {
        if (has_tables(entry)) {
            require_run(entry);
            dated.emplace_back(date_measured(entry), entry);
        }
    }
    if (dated.empty()) {
        throw Error("{} holds no runs; a history needs each in a folder of its own",
                    folder.string());
    }
    std::ranges::sort(dated, [](const auto& a, const auto& b) {
        return a.first != b.first ? a.first < b.first
                                  : in_natural_order(a.second.string(), b.second.string());
    });
    Series series;
    std::ranges::transform(dated, std::back_inserter(series.runs),
                           [](const auto& run) { return run.second; });
    if (!dated.front().first && dated.size() > 1) {
        if (dated.back().first || !std::ranges::all_of(series.runs, is_numbered)) {
            throw Error("{} does not say when it was measured, so its place in the history is "
                        "unknown; import it again with --date",
                        series.runs.front().string());
        }
        series.note =
            "the runs do not say when they were measured, so they are in the order of their names";
    }
    return series;
}

}  // namespace quantgate
