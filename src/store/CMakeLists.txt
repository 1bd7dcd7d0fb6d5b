# Static where the archives exist, so that the binary runs on a host that has no SQLite.
find_path(SQLITECPP_INCLUDE_DIR SQLiteCpp/Database.h REQUIRED)
find_library(SQLITECPP_LIBRARY NAMES libSQLiteCpp.a SQLiteCpp NAMES_PER_DIR REQUIRED)
find_library(SQLITE_LIBRARY NAMES libsqlite3.a sqlite3 NAMES_PER_DIR REQUIRED)

tilesweep_module(store tilesweep_problem tilesweep_device ${SQLITECPP_LIBRARY} ${SQLITE_LIBRARY})
target_include_directories(tilesweep_store SYSTEM PUBLIC ${SQLITECPP_INCLUDE_DIR})
tilesweep_embed(tilesweep_store migrations ${PROJECT_SOURCE_DIR}/db/migrations *.sql)
