#!/usr/bin/env bash
# licenses.bash LINKED FOLDER: gathers the licence of each Debian package that has code in the
# static command. LINKED is the linker's list of the files that it read.
set -euo pipefail
linked=$1 folder=$2

rm -rf "$folder"
mkdir -p "$folder"
# uthash is only headers, so the linker does not know of it.
for file in $(grep -oE ' /[^ ]+\.a\b' "$linked" | xargs realpath | sort -u) /usr/include/uthash.h; do
    if [[ $file == */libunwind*.a ]]; then # may be unpacked rather than installed
        package=libunwind8
    else
        package=$(dpkg-query --search "$file" | cut -d: -f1)
    fi
    cp "/usr/share/doc/$package/copyright" "$folder/$package"
    dpkg-query --show -f '${Package}: from ${source:Package} ${source:Version}\n' "$package"
done | sort -u >"$folder/SOURCES"

# Debian's notices refer to the common licences rather than quote them.
grep -ohE '/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]' "$folder"/* | sort -u |
    xargs cp --dereference -t "$folder"
