#include "harness/workflow/history.h"

#include <algorithm>

#include "base/interrupt.h"
#include "base/machine.h"
#include "base/text.h"
#include "harness/run/progress.h"
#include "harness/source/source_builds.h"
#include "harness/store/chronology.h"
#include "harness/store/remarks.h"
#include "harness/store/store.h"
#include "harness/workflow/bisect.h"

namespace quantgate {
namespace {

/// For each run, a key of all that the history depends on when that run has just been added.
/// Withdraws each acceptance whose run has been made again since, as that may be worse.
std::vector<std::string> keys_of(const Series& series, Remarks& remarks) {
    std::vector<std::string> keys;
    std::string past = sha256_of_file(own_program());
    for (const fs::path& run : series.runs) {
        const std::string name = run.filename().string();
        const std::string digest = digest_of_run(run);
        past = keys.emplace_back(cache_key("history", past, name, digest));
        for (auto& [event, remark] : remarks) {
            if (remark.accepted_in == name && remark.run_sha256 != digest) {
                remark.accepted_in.clear();
            } else if (remark.accepted_in == name) {
                past = cache_key(past, event, remark.reason);
            }
        }
    }
    return keys;
}

size_t first_night(const History& history, const std::string& since) {
    const std::vector<Night>& nights = history.nights;
    auto first = std::ranges::find(nights, since, &Night::name);
    if (first == nights.end()) {
        const int64_t date = parse_date(since, "--since names no run");
        first = std::ranges::find_if(
            nights, [&](const Night& night) { return parse_date(night.date, night.name) >= date; });
    }
    if (first == nights.end()) {
        throw Error("no run is as late as --since {}; the newest is {}", since, nights.back().name);
    }
    return first - nights.begin();
}

Remark bisected(const Event& event, Request request) {
    request.before.folder = event.since.commit;
    request.build.folder = event.began.commit;
    request.options.suite =
        request.options.suite.empty() ? event.began.suite : request.options.suite;
    request.options.selection.cases = {event.witnesses.begin(), event.witnesses.end()};
    request.options.search.seed = event.seed();
    const Bisection found = bisect_command(request).bisection.value();
    if (found.first_bad.id.empty()) {
        return {.found = "a bisection did not show it again, so the cause may lie in the machine"};
    }
    std::vector<std::string> steps;
    for (const CommitMove& move : found.moves) {
        steps.push_back(move.commit.id.substr(0, 12));
    }
    return {found.first_bad.id,
            found.first_bad.subject +
                (found.drift ? "; it tipped a drift over " + first_few(steps, 8) : "")};
}

/// Trouble with one event must not hide the others. It is tried again next time, while it is open.
void bisect_events(const Request& request, History& history) {
    for (Event& event : history.events) {
        if (!event.has_range() || !event.remark.found.empty() || event.unresolved()) {
            continue;
        }
        try {
            fmt::print(stderr, "bisecting {}\n", event.id);
            const Remark remark = bisected(event, request);
            add_remark(request.run, event.id, remark);
            event.remark.commit = remark.commit;
            event.remark.found = remark.found;
        } catch (const Error& error) {
            stop_if_interrupted();
            fmt::print(stderr, "{}\n", one_line(error.what()));
            history.notes.push_back(event.id + " could not be bisected; the log says why");
            if (!event.is_open()) {
                add_remark(request.run, event.id, {.found = "it could not be bisected"});
            }
        }
    }
}

}  // namespace

History read_history(const fs::path& folder, const CacheOptions& options) {
    const Series series = find_series(folder);
    Remarks remarks = load_remarks(folder);
    const std::vector<std::string> keys = keys_of(series, remarks);
    const Cache cache = user_cache(options.disk_budget);
    History history;
    for (size_t i = keys.size(); i-- > 0 && history.nights.empty();) {
        if (const auto kept = cache.get(keys[i])) {
            history = wire::decode<History>(*kept);
        }
    }
    const size_t known = history.nights.size();
    Progress progress("reading runs", keys.size() - known);
    for (size_t i = known; i < keys.size(); ++i) {
        stop_if_interrupted();
        const std::string name = series.runs[i].filename().string();
        progress.update(i - known, static_cast<double>(keys.size() - i) / 2, name);
        history.accept(remarks);
        const Run run = load_run(series.runs[i]);
        history.add(name, timestamp(date_measured(series.runs[i]).value_or(0)), run);
        // The one before serves if the newest run is made again.
        if (i + 2 >= keys.size()) {
            cache.put(keys[i], wire::encode(history));
            cache.trim();
        }
    }
    history.accept(remarks);
    for (Event& event : history.events) {
        if (const auto remark = remarks.find(event.id); remark != remarks.end()) {
            event.remark.commit = remark->second.commit;
            event.remark.found = remark->second.found;
            if (event.is_open() && !remark->second.reason.empty()) {
                history.notes.push_back(
                    event.id + " was accepted in a run that has been replaced; accept it again");
            }
        }
    }
    history.notes.insert(history.notes.end(), series.note.empty() ? 0 : 1, series.note);
    return history;
}

void write_site(const fs::path& folder, const Fields& files, const std::string& mark) {
    for (const auto& [name, text] : files) {
        if (fs::exists(folder / name) &&
            !contains(read_file(folder / name).substr(0, 1000), mark)) {
            throw Error("{} is not quantgate's; give --site another folder",
                        (folder / name).string());
        }
    }
    for (const auto& [name, text] : files) {
        fs::create_directories((folder / name).parent_path());
        write_file(folder / name, text);
    }
}

History history_command(const Request& request) {
    History history = read_history(request.run, request.options.cache);
    if (request.pack) {
        LinePool pool(request.run);
        for (const Night& night : std::span(history.nights).first(history.nights.size() - 1)) {
            pack_run(request.run / night.name, pool);
        }
    }
    if (!request.date.empty()) {
        history.start_at(first_night(history, request.date));
    }
    if (!request.source.repository.empty()) {
        const SourceBuilds checked(request.source, request.options.cache);  // a wrong folder throws
        bisect_events(request, history);
    }
    return history;
}

}  // namespace quantgate
