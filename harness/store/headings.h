#pragma once

// What the columns of a published table hold.

#include "harness/record/result.h"

namespace quantgate {

/// The user's headings, by our name for what they hold. An empty one leaves that figure out.
using NamedColumns = Fields;

/// From the words of --column.
NamedColumns named_columns(const std::vector<std::string>& words);

/// Those of a result. Each may have a column NAME_error too.
inline const std::vector<std::string> kTableFigures = {"ppl", "kld_mean", "same_top",
                                                       "bits_per_weight"};

/// Our name for each column, or nothing. An error without a figure's name is its left neighbour's.
std::vector<std::string> columns_under(const std::vector<std::string>& headings,
                                       const NamedColumns& named);

/// Whether they have a type, and a PPL or a KLD.
bool head_results(const std::vector<std::string>& headings, const NamedColumns& named);

/// Throws if two columns could hold one thing, or if one may hold a PPL or a KLD that is not read.
void require_clear_headings(const std::vector<std::string>& headings, const NamedColumns& named,
                            const std::string& place);

}  // namespace quantgate
