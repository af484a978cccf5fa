#!/bin/sh
# The calculator's tests. Each function that is named must have one.
for name in "$@"; do
  test -f "tests/$name.sh" || { echo "$name has no test"; exit 1; }
done
for file in lib/*.sh; do . "./$file"; done
for file in tests/*.sh; do
  . "./$file" || { echo "$file fails: $(cat "$file")"; exit 1; }
done
echo "$(ls tests | wc -l) tests pass."
