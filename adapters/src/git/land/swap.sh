# Moves a branch by compare-and-swap, along with the files of this checkout if the branch is checked out here.
# It is a script so that it goes on to its end if ekiden is killed. It prints one word, and then what git said.
ref=$1 old=$2 new=$3 was_checked_out=$4 index=$5 draft=$6 receipts=$7
# With no `rm` on a service's short PATH, the lock would stay.
PATH=$PATH:/usr/bin:/bin

# While the index is locked, the user can neither commit, nor reset or switch the files. The lock names its move.
if ! said=$(exec 2>&1; set -C; { echo "$new" || ! rm -f "$index.lock"; } >"$index.lock"); then
    # The other git may have let go by now, so only the shell's error tells.
    case $said in *exists* | *existing*) echo busy ;; *) printf 'failed\n%s' "$said" ;; esac
    exit 0
fi

# Once the lock is gone, a draft that is still there means that the files may be half updated.
stop() { rm -f "$index.lock"; printf '%s\n%s' "$1" "$said"; exit 0; }
finish() { rm -f "$draft"; stop "$1"; }
in_draft() { GIT_INDEX_FILE=$draft git "$@" 2>&1; }
is_at_old() { test "$(git rev-parse --quiet --verify "$1" 2>/dev/null)" = "$old"; }

test "$(git symbolic-ref --quiet HEAD 2>/dev/null)" = "$ref" && is_checked_out=true || is_checked_out=false
test $is_checked_out = "$was_checked_out" && is_at_old "$ref" || finish changed

if $is_checked_out; then
    said=$(if test -e "$index"; then cp -p "$index" "$draft" 2>&1; else in_draft read-tree --empty; fi) || finish failed
    in_draft update-index -q --refresh >/dev/null
    said=$(in_draft read-tree -n -m -u "$old" "$new") || finish refused
    said=$(in_draft read-tree -m -u "$old" "$new") || stop failed
fi

result=failed
if said=$(git update-ref --create-reflog -m "ekiden: land" "$ref" "$new" "$old" 2>&1); then
    result=moved
    echo "$new" >>"$receipts"
fi

# The files follow HEAD, which `git switch -c` can take to another branch despite the lock.
if ! $is_checked_out; then
    :
elif test $result = moved && ! is_at_old HEAD; then
    mv -f "$draft" "$index" || stop failed
else
    in_draft read-tree -m -u "$new" "$old" >/dev/null || stop failed
fi
finish $result
