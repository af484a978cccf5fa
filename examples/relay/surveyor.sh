#!/bin/sh
# Stands in for a model: measures the folder that its brief names.
set -eu

folder=$(sed -n 's/.*Survey the Rust code in \([a-z]*\)\/.*/\1/p' | head -n 1)
find "$folder" -name '*.rs' -exec awk -v folder="$folder" '
  FNR == 1 { files++ }
  FNR > most { most = FNR; longest = FILENAME }
  /^ *#\[(tokio::)?test/ { tests++ }
  END { printf "%s/ has %d lines in %d files, and %d tests. The longest is %s (%d lines).\n", folder, NR, files, tests, longest, most }
' {} +
