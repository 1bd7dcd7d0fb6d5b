#include "configs/tree.h"

#include "support/error.h"

namespace tilesweep {

TableQuery TableQuery::of(const Problem& problem, std::string arch) {
  TableShape shape = table_shape(problem.key);
  return {.arch = std::move(arch),
          .family = problem.family,
          .b = problem.key.integer(kFieldGroups, 0),
          .m = problem.m,
          .n = shape.n,
          .k = shape.k,
          .other_fields = std::move(shape.other_fields)};
}

TableQuery TableQuery::as_asked_by(Library library) const {
  TableQuery query = *this;
  if (library != Library::aiter) return query;
  query.arch = arch_in_names(library, arch);
  if (backend.empty()) query.backend = kUsualBackends[0];
  query.other_fields = {};
  return query;
}

std::vector<std::string> TableQuery::suffixes() const {
  if (!suffix.empty()) return {suffix, {}};
  if (n == 0 || k == 0) return {std::string()};
  const TableShape shape{n, k, other_fields};
  if (b == 0) return {shape_suffix(shape), {}};
  return {shape_suffix(shape, b), shape_suffix(shape), {}};
}

ConfigTree::ConfigTree(std::filesystem::path root, OnFault on_fault)
    : root_(std::move(root)), on_fault_(on_fault), bounds_(root_) {}

std::optional<TableChoice> ConfigTree::lookup(const TableQuery& query) const {
  const std::scoped_lock lock(mutex_);
  const auto [known, fresh] = sets_.try_emplace({query.arch, query.family, query.backend});
  if (fresh) known->second = find_table_set(root_, query.arch, query.family, query.backend);
  const std::optional<TableSet>& set = known->second;
  if (!set) return std::nullopt;

  for (const std::string& suffix : query.suffixes()) {
    const std::string file = set->file(suffix);
    const std::shared_ptr<const Table> table = open(file, query.family);
    if (!table) continue;
    if (!table->readable()) throw UsageError("{}", table->faults().back().text());
    if (on_fault_ == OnFault::refuse && !table->faults().empty()) {
      throw Error("{}", table->faults().front().text());
    }
    const std::optional<Key> key = serving_key(table->keys(), table->bounds(), query.m);
    if (!key) throw Error("{}", table->uncovered({query.m, query.m}).text());
    return TableChoice{.set = *set,
                       .file = file,
                       .key = *key,
                       .specialised = !suffix.empty(),
                       .tuned = !suffix.empty() && key->kind != Key::Kind::any,
                       .estimated = table->meta().is_estimated(query.m),
                       .table = table};
  }
  return std::nullopt;
}

std::shared_ptr<const Table> ConfigTree::open(const std::string& file, const std::string& family) const {
  if (const auto found = tables_.find(file); found != tables_.end()) return found->second;
  const std::filesystem::path path = root_ / file;
  std::shared_ptr<const Table> table;
  if (is_present(path))
    table = std::make_shared<Table>(path.string(), read_document(path), bounds_.of(family));
  return tables_[file] = table;
}

}  // namespace tilesweep
