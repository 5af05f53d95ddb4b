#pragma once

#include "harness/judge/history.h"
#include "harness/report/tables.h"

namespace quantgate {

/// `folder` is that of the runs, as commands are to name it.
std::string history_text(const History& history, const std::string& folder, bool colour);
std::string history_markdown(const History& history, const std::string& folder);
std::string history_json(const History& history, const std::string& folder);
std::string history_html(const History& history, const std::string& folder);

/// The files of a static site, by their relative paths.
Fields history_site(const History& history, const std::string& folder);

/// Every file of a site has this near its start.
inline const std::string kSiteMark = "quantgate history";

// What those all say.

/// "One event is open. Q4_K's error rose 1.2%."
std::string history_summary(const History& history);
/// "FAIL: 1 open and 2 fixed in 30 runs, 2026-12-01 to 2026-12-30"
std::string history_verdict(const History& history);
/// The obstacles, what is unchecked, and the notes.
Cells history_notes(const History& history);
/// The open ones first, then the newest.
std::vector<const Event*> by_urgency(const History& history);
/// When it began, its commits, and how it ended. `brief` leaves out the evidence.
std::vector<Fact> facts_about(const Event& event, bool brief = false);
Cells commands_for(const Event& event, const std::string& folder);
std::string event_markdown(const Event& event, const std::string& folder);
std::string bisect_line(const Night& good, const Night& bad, const std::vector<CaseId>& cases);

/// How far its lowest figure lies under its highest, as a fraction.
double spread_of(const std::vector<double>& values);

/// From its first figure to its last, as a fraction.
double growth_over(const std::vector<double>& values);

}  // namespace quantgate
