#include "harness/store/store.h"

#include <algorithm>
#include <utility>

#include "base/sha256.h"
#include "base/system.h"
#include "base/table.h"
#include "harness/store/format.h"
#include "quant/reproducer.h"

namespace quantgate {
namespace {

fs::path resolved(const fs::path& folder) {
    const fs::path path = fs::weakly_canonical(fs::absolute(folder));
    return path.has_filename() ? path : path.parent_path();
}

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
    return files;
}

/// Copies the user's own files, such as a README, into the folder that will replace `old`.
void keep_other_files(const fs::path& old, const fs::path& fresh) {
    const Fields attachments = load_run(old).attachments;
    for (const auto& entry : fs::recursive_directory_iterator(old)) {
        const fs::path name = entry.path().lexically_relative(old);
        const auto holds = [&](const auto& file) {
            return fs::path(file.first).parent_path() == name;
        };
        if (fs::is_directory(entry.symlink_status())) {
            if (std::ranges::none_of(attachments, holds)) {
                fs::create_directories(fresh / name);
            }
        } else if (!is_table_name(name.string()) && !attachments.contains(name.generic_string())) {
            if (fs::exists(fresh / name)) {
                throw Error("{} is not quantgate's, and the run has a file of that name; move it",
                            entry.path().string());
            }
            fs::create_directories((fresh / name).parent_path());
            fs::copy(entry, fresh / name, fs::copy_options::copy_symlinks);
        }
    }
}

}  // namespace

bool is_run(const fs::path& folder) {
    return fs::exists(folder / "run.csv");
}

bool has_tables(const fs::path& folder) {
    std::error_code ignored;
    return std::ranges::any_of(fs::directory_iterator(folder, ignored), [](const auto& entry) {
        return is_table_name(entry.path().filename().string());
    });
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
    require_run(folder);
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

Fields load_provenance(const fs::path& folder) {
    require_run(folder);
    return provenance_from_tables(folder);
}

void check_destination(const fs::path& folder) {
    if (fs::exists(folder) && !is_run(folder) &&
        !(fs::is_directory(folder) && fs::is_empty(folder))) {
        throw Error("{} exists and does not hold a run; choose a new or empty folder",
                    folder.string());
    }
    const TemporaryFolder trial(resolved(folder).parent_path() / ".quantgate-");
}

void save_run(const Run& run, const fs::path& folder) {
    check_destination(folder);
    const fs::path target = resolved(folder);
    // The run is one level down, so that what a kill leaves behind is not taken for a run.
    const TemporaryFolder staging(target.parent_path() / ".quantgate-");
    const fs::path fresh = staging.path() / "partial";
    for (const Fields& files : {run.attachments, to_tables(run)}) {
        for (const auto& [name, content] : files) {
            fs::create_directories((fresh / name).parent_path());
            write_file(fresh / name, content);
        }
    }
    if (!is_run(target)) {
        fs::remove(target);  // if it is there, it is empty
        fs::rename(fresh, target);
        return;
    }
    keep_other_files(target, fresh);
    if (exchange_folders(fresh, target)) {
        return;
    }
    // Windows, NFS and some overlays cannot exchange folders. The old run stays whole, under
    // another name, until the new one is in place.
    const fs::path previous = target.string() + ".previous";
    if (fs::exists(fs::symlink_status(previous))) {
        throw Error("{} is in the way; move or remove it", previous.string());
    }
    fs::rename(target, previous);
    fs::rename(fresh, target);
    fs::remove_all(previous);
}

}  // namespace quantgate
