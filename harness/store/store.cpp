#include "harness/store/store.h"

#include <algorithm>
#include <utility>

#include <fmt/ranges.h>

#include "base/sha256.h"
#include "base/system.h"
#include "base/table.h"
#include "base/text.h"
#include "harness/store/format.h"
#include "harness/store/journal.h"
#include "quant/reproducer.h"

namespace quantgate {
namespace {

/// The files that quantgate put beside the run's tables. The user's may lie among them.
Fields attachments_in(const fs::path& folder, const Run& run) {
    Fields files;
    for (const auto& [scope, protocol] : run.protocols) {
        const std::string name = imatrix_attachment(scope);
        if (protocol.contains("imatrix") && fs::is_regular_file(folder / name) &&
            sha256_of_file(folder / name) == protocol.at("imatrix")) {
            files[name] = read_file(folder / name);
        }
    }
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(folder / "reproducers", ignored)) {
        if (is_reproducer(entry)) {
            files["reproducers/" + entry.path().filename().string()] = read_file(entry);
        }
    }
    for (const auto& [name, empty] : run.attachments) {
        if (const fs::path file = name; file.parent_path() == kShardsBaseline &&
                                        is_table_name(file.filename().string()) &&
                                        fs::is_regular_file(folder / file)) {
            files[name] = read_file(folder / file);
        }
    }
    return files;
}

Run read_tables(const fs::path& folder) {
    Run run = from_tables(folder);
    const Fields listed = std::exchange(run.attachments, attachments_in(folder, run));
    for (const auto& [name, empty] : listed) {
        if (!run.attachments.contains(name)) {
            throw Error(
                "{} is lost or changed, and run.csv lists it; restore it, or accept a new run",
                (folder / name).string());
        }
    }
    return run;
}

/// Reads it while the caller has the folder's lock.
Run read_run(const fs::path& folder) {
    const fs::path where = where_the_run_is(folder);
    if (!fs::exists(where / kPacked)) {
        return read_tables(where);
    }
    const TemporaryFolder whole(fs::temp_directory_path() / "quantgate-");
    fs::copy(where / "run.csv", whole.path());
    for (const auto& [name, text] :
         LinePool(fs::canonical(folder).parent_path()).unpack(where / kPacked)) {
        fs::create_directories((whole.path() / name).parent_path());
        std::ofstream(whole.path() / name, std::ios::binary) << text;
    }
    return read_tables(whole.path());
}

/// git then joins what two branches add at one place. A case that both changed is refused as
/// repeated. A diff leaves out the tables of figures and hashes, for which accepted.txt speaks.
constexpr const char* kAttributes =
    "*.csv text eol=lf merge=union\n*.dat -text\n*.csv -diff\nrun.csv diff\nprotocols.csv "
    "diff\naccepted.txt merge=union\n";

/// The user's own lines come last, and so overrule these.
std::string attributes_beside(const std::string& own) {
    std::string text;
    for (const std::string& line : split(kAttributes, '\n')) {
        text += contains(own, line) ? "" : line + "\n";
    }
    return text + own;
}

/// The sound part of a damaged baseline, if the run has all of the rest.
Run repaired(const fs::path& folder, const Run& run, const Error& damage) {
    auto [sound, damaged] = salvage_tables(folder);
    std::set<std::string> offered;
    for (const auto& [id, result] : run.results) {
        offered.insert({id.str(), group_of(id, result.type)});
    }
    std::vector<std::string> lacking;
    for (const auto& [group, ids] : damaged) {
        if (!offered.contains(group) || !std::ranges::includes(offered, ids)) {
            lacking.push_back(group);
        }
    }
    if (damaged.empty() || !lacking.empty()) {
        throw Error("{}{}{}", damage.what(), lacking.empty() ? "" : " that has all the cases of ",
                    first_few(lacking, 20));
    }
    sound.attachments = attachments_in(folder, sound);
    return sound;
}

/// `old` has the attachments that lie there now.
void write_run(const Run& run, const RunFolder& folder, const Fields& old) {
    const fs::path& path = folder.path();
    Fields files = to_tables(run);
    for (const auto& [name, content] : run.attachments) {
        if (!old.contains(name) && fs::exists(path / name) && read_file(path / name) != content) {
            throw Error("{} is not quantgate's, and the run has a file of that name; move it",
                        (path / name).string());
        }
        files[name] = content;
    }
    if (const fs::path own = path / ".gitattributes"; is_baseline(run)) {
        files[".gitattributes"] = attributes_beside(fs::exists(own) ? read_file(own) : "");
    }
    std::vector<std::string> stale;
    for (const auto& entry : fs::directory_iterator(path)) {
        const std::string name = entry.path().filename().string();
        stale.insert(stale.end(), is_table_name(name) && !files.contains(name) ? 1 : 0, name);
    }
    for (const auto& [name, content] : old) {
        stale.insert(stale.end(), files.contains(name) ? 0 : 1, name);
    }
    folder.replace(files, stale);
}

void require_run_or_room(const fs::path& folder) {
    if (!is_run(folder) && !is_vacant(folder)) {
        throw Error("{} exists and does not hold a run; choose a new or empty folder",
                    folder.string());
    }
}

}  // namespace

bool is_run(const fs::path& folder) {
    return fs::exists(where_the_run_is(folder) / "run.csv");
}

bool has_tables(const fs::path& folder) {
    std::error_code ignored;
    return std::ranges::any_of(
        fs::directory_iterator(where_the_run_is(folder), ignored),
        [](const auto& entry) { return is_table_name(entry.path().filename().string()); });
}

void require_run(const fs::path& folder) {
    if (!is_run(folder)) {
        throw Error(
            "{} is not a run or a baseline: it has no run.csv. 'quantgate run --out' makes a run, "
            "and 'quantgate accept' a baseline",
            folder.string());
    }
}

Run load_run(const fs::path& folder) {
    FolderLock lock(fs::weakly_canonical(fs::absolute(folder)));
    lock.wait();
    require_run(folder);
    return read_run(folder);
}

Fields load_provenance(const fs::path& folder) {
    require_run(folder);
    return provenance_from_tables(where_the_run_is(folder));
}

void check_destination(const fs::path& folder) {
    require_run_or_room(folder);
    const RunFolder trial(folder);
}

void save_run(const Run& run, const fs::path& folder) {
    require_run_or_room(folder);
    const RunFolder held(folder);
    write_run(run, held, is_run(held.path()) ? read_run(held.path()).attachments : Fields());
}

Run update_run(const fs::path& folder, const Run& source,
               const std::function<Run(const Run&)>& update) {
    require_run_or_room(folder);
    const RunFolder held(folder);
    Run old;
    bool whole = true;
    try {
        old = is_run(held.path()) ? read_run(held.path()) : Run();
    } catch (const Error& damage) {
        old = repaired(held.path(), source, damage);
        whole = false;
    }
    Run run = update(old);
    if (!whole || to_tables(run) != to_tables(old) || run.attachments != old.attachments) {
        write_run(run, held, old.attachments);
    }
    return run;
}

std::string digest_of_run(const fs::path& folder) {
    FolderLock lock(fs::weakly_canonical(fs::absolute(folder)));
    lock.wait();
    const fs::path where = where_the_run_is(folder);
    Fields hashes = fs::exists(where / kPacked) ? hashes_in(where / kPacked) : Fields();
    std::erase_if(hashes, [](const auto& file) { return !is_table_name(file.first); });
    for (const auto& entry : fs::directory_iterator(where)) {
        if (const std::string name = entry.path().filename().string();
            is_table_name(name) && name != kPacked) {
            hashes[name] = sha256_of_file(entry);
        }
    }
    return sha256(fmt::format("{}", hashes));
}

void pack_run(const fs::path& folder, LinePool& pool) {
    if (fs::is_symlink(folder) || fs::exists(where_the_run_is(folder) / kPacked)) {
        return;
    }
    const RunFolder held(folder);
    const Run run = without_cases_from_tables(held.path());
    if (is_baseline(run) || run.selection.shards > 0) {
        return;
    }
    Fields files = attachments_in(held.path(), run);
    for (const auto& entry : fs::directory_iterator(held.path())) {
        if (const std::string name = entry.path().filename().string();
            is_table_name(name) && name != "run.csv") {
            files[name] = read_file(entry);
        }
    }
    std::vector<std::string> stale;
    std::ranges::transform(files, std::back_inserter(stale),
                           [](const auto& file) { return file.first; });
    held.replace({{"run.csv", read_file(held.path() / "run.csv")}, {kPacked, pool.pack(files)}},
                 stale);
}

void attach_baseline(Run baseline, Run& shard) {
    baseline.attachments.clear();
    for (const auto& [name, text] : to_tables(baseline)) {
        shard.attachments[fmt::format("{}/{}", kShardsBaseline, name)] = text;
    }
}

std::optional<Run> load_attached_baseline(const fs::path& folder, const Run& shard) {
    return shard.attachments.contains(kShardsBaseline + "/run.csv")
               ? std::optional(from_tables(where_the_run_is(folder) / kShardsBaseline))
               : std::nullopt;
}

}  // namespace quantgate
