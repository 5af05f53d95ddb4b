#include "harness/store/remarks.h"

#include "base/system.h"
#include "base/table.h"
#include "base/text.h"

namespace quantgate {
namespace {

constexpr int kRemarksFormat = 1;
constexpr const char* kRemarksFile = "events.csv";
const std::vector<std::string> kRemarkColumns = {"format",      "event",  "commit",    "found",
                                                 "accepted in", "reason", "run sha256"};

void fill(Remark& remark, const Remark& more) {
    for (const auto field : {&Remark::commit, &Remark::found, &Remark::accepted_in, &Remark::reason,
                             &Remark::run_sha256}) {
        remark.*field = (more.*field).empty() ? remark.*field : more.*field;
    }
}

}  // namespace

Remarks load_remarks(const fs::path& runs) {
    Remarks remarks;
    if (!fs::exists(runs / kRemarksFile)) {
        return remarks;
    }
    for (const Row& row : read_table(runs / kRemarksFile, kRemarkColumns)) {
        if (row.number("format") != kRemarksFormat) {
            throw Error("{} is of format {}; upgrade quantgate", row.place, row.text("format"));
        }
        fill(remarks[lower(row.text("event"))],
             {lower(row.text("commit")), row.text("found"), row.text("accepted in"),
              row.text("reason"), lower(row.text("run sha256"))});
    }
    return remarks;
}

void add_remark(const fs::path& runs, const std::string& event, const Remark& remark) {
    FolderLock lock(runs);
    lock.wait();
    Remarks remarks = load_remarks(runs);
    fill(remarks[event], remark);
    std::string text = csv_line(kRemarkColumns);
    for (const auto& [id, own] : remarks) {
        text += csv_line({std::to_string(kRemarksFormat), id, own.commit, own.found,
                          own.accepted_in, own.reason, own.run_sha256});
    }
    write_file(runs / kRemarksFile, text);
}

}  // namespace quantgate
