tilesweep_module(report tilesweep_store tilesweep_families)
tilesweep_embed(tilesweep_report report_page_files ${CMAKE_CURRENT_SOURCE_DIR}/page *.html *.css *.js)
