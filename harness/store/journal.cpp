#include "harness/store/journal.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace quantgate {
namespace {

constexpr const char* kJournal = ".quantgate-journal";
constexpr const char* kUnfinished = ".quantgate-partial";
/// In the journal, the files to remove.
constexpr const char* kStale = ".stale";

void make_folder(const fs::path& folder) {
    if (std::error_code failure; !fs::create_directories(folder, failure) && failure) {
        throw Error("cannot write in {}: {}", folder.parent_path().string(), failure.message());
    }
}

}  // namespace

bool is_vacant(const fs::path& folder) {
    return !fs::exists(folder) ||
           (fs::is_directory(folder) &&
            std::ranges::all_of(fs::directory_iterator(folder), [](const auto& entry) {
                return entry.path().filename() == kUnfinished ||
                       entry.path().filename() == "lost+found";
            }));
}

fs::path where_the_run_is(const fs::path& folder) {
    std::error_code ignored;
    return fs::exists(folder / kJournal, ignored) ? folder / kJournal : folder;
}

RunFolder::RunFolder(const fs::path& folder) : path_(fs::weakly_canonical(fs::absolute(folder))) {
    do {
        made_ = !fs::exists(path_);
        make_folder(path_);
        if (!lock_.emplace(path_).has_folder() && fs::exists(path_) &&
            !lock_.emplace(path_).has_folder()) {
            throw Error("cannot open the folder {}", path_.string());
        }
        lock_->wait();
    } while (!lock_->has_folder());
    fs::remove_all(path_ / kUnfinished);
    make_folder(path_ / kUnfinished);
    if (fs::exists(path_ / kJournal)) {
        apply_journal();
    }
}

RunFolder::~RunFolder() {
    std::error_code ignored;
    fs::remove_all(path_ / kUnfinished, ignored);
    if (made_) {
        fs::remove(path_, ignored);
    }
}

void RunFolder::replace(const Fields& files, const std::vector<std::string>& stale) const {
    const fs::path unfinished = path_ / kUnfinished;
    for (const auto& [name, content] : files) {
        make_folder((unfinished / name).parent_path());
        write_file(unfinished / name, content);
    }
    write_file(unfinished / kStale, fmt::to_string(fmt::join(stale, "\n")));
    fs::rename(unfinished, path_ / kJournal);
    make_folder(unfinished);
    apply_journal();
}

void RunFolder::apply_journal() const {
    const fs::path journal = path_ / kJournal;
    const fs::path piece = path_ / kUnfinished / "piece";
    std::error_code failure;
    for (const fs::path name : split(read_file(journal / kStale), '\n')) {
        if (name.is_relative() && std::ranges::count(name, "..") == 0 && fs::remove(path_ / name) &&
            name.has_parent_path()) {
            fs::remove(path_ / name.parent_path(), failure);  // if it is empty now
        }
    }
    for (const auto& entry : fs::recursive_directory_iterator(journal)) {
        const fs::path target = path_ / entry.path().lexically_relative(journal);
        if (!entry.is_regular_file() || entry.path().filename() == kStale ||
            (fs::exists(target) && read_file(target) == read_file(entry))) {
            continue;
        }
        // A link needs no more room on the disk.
        fs::create_hard_link(entry, piece, failure);
        if (failure) {
            write_file(piece, read_file(entry));
        }
        if (fs::exists(target)) {
            fs::permissions(piece, fs::status(target).permissions(), failure);
        }
        make_folder(target.parent_path());
        fs::rename(piece, target);
    }
    fs::rename(journal, path_ / kUnfinished / "done");
    fs::remove_all(path_ / kUnfinished / "done");
}

}  // namespace quantgate
