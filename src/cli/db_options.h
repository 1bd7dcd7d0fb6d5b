// What the commands that use a database share.
#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "store/database.h"

namespace tilesweep::cli {

// --db, and the options that narrow what is read.
struct ReadOptions {
  std::string database;
  std::string device;
  std::string family;
  std::string shape;

  void add_to(CLI::App& command);
  // Throws UsageError if the database has no such device or family.
  Selection selection(const Database& source) const;
};

// --db, which is tilesweep.db unless it is given.
void add_database_option(CLI::App& command, std::string& path, const std::string& help = "The database");

// Tells standard error how many stale results of the selected devices and families are left out, if any are.
void mention_stale(const Database& source, const Selection& selection);

// The subcommands of `db` that have files of their own.
void add_db_best(CLI::App& db);
void add_db_compare(CLI::App& db);

}  // namespace tilesweep::cli
