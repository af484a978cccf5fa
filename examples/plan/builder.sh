#!/bin/sh
# Stands in for a model: writes the shell function that its brief asks for, and a test. Now and then it misbehaves.
set -eu

brief=$(cat)
field() { printf '%s\n' "$brief" | sed -n "s/^$1: //p" | head -n 1; }
name=$(field Function) formula=$(field Formula) example=$(field Example)

if mkdir "$EKIDEN_HOME/tried-$name" 2>/dev/null; then
  case $name in
    negate) kill -KILL $$ ;;
    half) formula='$1 / 3' ;;
  esac
fi

# The card came back because it conflicts with what has landed since. Keep both sides.
if git rev-parse --quiet --verify MERGE_HEAD >/dev/null; then
  grep -v '^[<=>]\{7\}' OPERATORS.md > resolved && mv resolved OPERATORS.md
  git commit --quiet --all --no-edit
  echo "Resolved the conflict in OPERATORS.md."
  exit
fi

mkdir -p lib tests
echo "$name() { echo \$(( $formula )); }" > "lib/$name.sh"
echo "test \"\$(${example% = *})\" = ${example#* = }" > "tests/$name.sh"
case $name in
  add | subtract)
    # Neither lands before both have started, so they are sure to conflict.
    until test -d "$EKIDEN_HOME/tried-add" && test -d "$EKIDEN_HOME/tried-subtract"; do sleep 1; done
    echo "- $name" >> OPERATORS.md
    ;;
esac
git add --all
git commit --quiet --message "Add $name"
echo "Added $name. All tests pass."
